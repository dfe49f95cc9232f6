# fenmap run flows/kmeans-network.yaml --set scenes=SCENES --set labels=LABELS --set classes=7
version: 1
description: >
  Kaur and Sehgal: k-means against a back-propagation network with three hidden nodes, and against fenmap's wider one.
  Each cluster takes the commonest class of its training pixels.
inputs:
  scenes: required
  labels: required
  classes: 7        # how many clusters: the paper takes as many as its labels have classes
  samples: 20,200,2000
  out: kmeans-network
  field: ""         # the attribute that holds the class
  sensor: ""        # for files without metadata, as for `fenmap train`
  bands: ""
  aoi: ""           # for a catalog
  dates: ""
steps:
  - compare:
      source: ${scenes}
      labels: ${labels}
      field: ${field}
      sensor: ${sensor}
      bands: ${bands}
      aoi: ${aoi}
      dates: ${dates}
      methods: [kmeans, mlp:paper, mlp]
      classes: ${classes}
      features:  # the paper names ETM+'s bands 4, 3 and 2, yet gives its network an input for every band
        - 432=nir,red,green
        - bands
      samples: ${samples}
      output: ${out}
