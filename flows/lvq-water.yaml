# fenmap run flows/lvq-water.yaml --set scenes=SCENES --set labels=LABELS --set show=SHADOWED_SCENES
version: 1
description: >
  Somasundaram et al. (2020): LVQ against five other methods for water, with and without indices.
  Nothing is masked, so each method must tell water from cloud and shadow itself. Label those too, as classes of
  their own, and classes.csv gives the share of each that a method keeps out of the water.
inputs:
  scenes: required
  labels: required
  water: water      # the classes that are water
  show: ""          # more scenes to map, which need no labels
  samples: 20,200,2000
  out: lvq-water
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
      mask: none
      target: water=${water}
      balanced: true
      methods: [lvq:paper, lvq, svm, knn, lda, mmfcm, kmeans]
      features:  # OLI's bands 1 to 7, or those of them that the sensor has
        - bands
        - bands,ndvi
        - all indices=bands,ndvi,ndwi,mndwi
      samples: ${samples}
      show: ${show}
      output: ${out}
