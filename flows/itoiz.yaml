# A catalog file for local folders: the Itoiz reservoir, with green and NIR only and each sensor's own mask.
# `folders` is relative to this file. itoiz.py copies it next to your results, with the data's path put in.
collections:
  sentinel-2:
    folders: sentinel2/*
    sensor: sentinel-2
    bands: {green: B03_10m, nir: B08_10m}
    masks:
      MSK_CLDPRB_20m:
        cloud: {above: 20}
    scale: 0.0001
  landsat-8:
    folders: landsat8/*
    sensor: landsat-8
    bands: {green: B3, nir: B5}
    masks: {pixel_qa: pixel_qa}
    scale: 0.0001
