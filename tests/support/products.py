"""Stand-ins for native products, painted from known reflectance."""

import math

import numpy as np

from support.scenes import FILES, write_raster

_NUMBERS = dict(zip(FILES, range(2, 8), strict=True))


def write_landsat_l1(folder, counts, sun_elevation=50, sun_azimuth=140, quality=None, **profile):
    """`counts` are top-of-atmosphere reflectance x 10,000."""
    name = "LC08_L1TP_014034_20240301_20240309_02_T1"
    keys = {
        "LANDSAT_PRODUCT_ID": f'"{name}"', "PROCESSING_LEVEL": '"L1TP"', "COLLECTION_NUMBER": "02",
        "SPACECRAFT_ID": '"LANDSAT_8"', "SENSOR_ID": '"OLI_TIRS"', "DATE_ACQUIRED": "2024-03-01",
        "SCENE_CENTER_TIME": '"15:40:00.0Z"', "SUN_ELEVATION": sun_elevation, "SUN_AZIMUTH": sun_azimuth,
    }  # fmt: skip
    for band, pixels in counts.items():
        number = _NUMBERS[band]
        levels = (pixels.astype("float32") / 1e4 * math.sin(math.radians(sun_elevation)) + 0.1) / 2e-5
        write_raster(folder / f"{name}_B{number}.TIF", levels.round().astype("uint16"), 30, **profile)
        keys |= {f"REFLECTANCE_MULT_BAND_{number}": "2.0E-05", f"REFLECTANCE_ADD_BAND_{number}": -0.1}
    if quality is not None:
        write_raster(folder / f"{name}_QA_PIXEL.TIF", quality.astype("uint16"), 30, **profile)
    (folder / f"{name}_MTL.txt").write_text("".join(f"  {key} = {value}\n" for key, value in keys.items()))
    return folder


def write_safe(parent, counts, scl=None, baseline="0510", day="20240301"):
    """Level-2A with `scl`, and Level-1C without."""
    level, offset = "L1C" if scl is None else "L2A", 1000 if baseline >= "0400" else 0
    product = parent / f"S2B_MSI{level}_{day}T155200_N{baseline}_R054_T18SVG_{day}T190000.SAFE"
    granule = product / "GRANULE" / f"{level}_T18SVG_A000001_{day}T155200"
    layers = {FILES[band]: (pixels + offset).astype("uint16") for band, pixels in counts.items()}
    jp2 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "blockxsize": 1024, "blockysize": 1024}
    for label, pixels in (layers | ({} if scl is None else {"SCL": scl.astype("uint8")})).items():
        metres = 10 * len(counts["green"]) // len(pixels)
        name = f"T18SVG_{day}T155200_{label}"
        file = f"{name}.jp2" if scl is None else f"R{metres}m/{name}_{metres}m.jp2"
        write_raster(granule / "IMG_DATA" / file, pixels, metres, **jp2)
    (product / f"MTD_MSI{level}.xml").write_text(
        f"<p><PROCESSING_BASELINE>{baseline[:2]}.{baseline[2:]}</PROCESSING_BASELINE></p>"
    )
    (granule / "MTD_TL.xml").write_text(
        "<t><Mean_Sun_Angle><ZENITH_ANGLE>50</ZENITH_ANGLE><AZIMUTH_ANGLE>155</AZIMUTH_ANGLE></Mean_Sun_Angle></t>"
    )
    return product


def write_theia(parent, counts, **masks):
    name = "SENTINEL2B_20240301-155200-123_L2A_T18SVG_C_V3-1"
    for band, pixels in counts.items():
        file = parent / name / f"{name}_SRE_{FILES[band].replace('B0', 'B')}.tif"
        write_raster(file, pixels.astype("int16"), driver="GTiff")
    for kind in ("CLM", "MG2", "EDG", "SAT"):
        pixels = masks.get(kind, np.zeros(counts["green"].shape))
        write_raster(parent / name / "MASKS" / f"{name}_{kind}_R1.tif", pixels.astype("uint8"), driver="GTiff")
    (parent / name / f"{name}_MTD_ALL.xml").write_text(
        "<m><REFLECTANCE_QUANTIFICATION_VALUE>10000</REFLECTANCE_QUANTIFICATION_VALUE></m>"
    )
    return parent / name
