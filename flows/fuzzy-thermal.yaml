# fenmap run flows/fuzzy-thermal.yaml --set scenes=LANDSAT_SCENES --set labels=LABELS
version: 1
description: >
  Lemeshewsky's Everglades method: a network on fuzzy cluster memberships, with raw and with sharpened thermal,
  beside the same without thermal and a plain network.
inputs:
  scenes: required
  labels: required
  density: false    # true splits the classes of a much finer raster into sparse to dense, as in the paper
  samples: 20,200,2000
  out: fuzzy-thermal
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
      density: ${density}
      methods: [fuzzy-mlp, mlp]
      features:  # TM's band 3 is red, and its band 6 lwir
        - no thermal=red,ndvi
        - raw thermal=red,ndvi,lwir
        - sharpened thermal=red,ndvi,lwir_sharp
      samples: ${samples}
      output: ${out}
