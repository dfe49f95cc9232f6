# fenmap run flows/waterdetect-features.yaml --set scenes=SCENES --set labels=LABELS
version: 1
description: >
  Cordeiro's WaterDetect on the two feature sets that he recommends and on others, against single thresholds,
  k-means and fenmap's default. No method here learns from the labels: they only score the maps.
inputs:
  scenes: required
  labels: required
  water: water      # the classes that are water
  out: waterdetect-features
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
      target: water=${water}
      methods: [waterdetect, ndwi, mndwi, awei, mbwi, kmeans:water, cluster]
      features:  # his Mir2 is swir22
        - mndwi,ndwi,swir22
        - ndwi,swir22
        - mndwi,swir22
        - mndwi,ndwi
        - ndwi,nir
        - mbwi,ndwi,swir22
      output: ${out}
