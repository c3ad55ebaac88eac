"""A picture plug-in: blanks the part of a fixed camera's picture in which people pass.

Use it as `cameras: {top: {topic: /top, plugin: blank_region}}`.
"""

from bagmill import plugins

# Shares of the picture's width and height, after the profile's crop, rotation and size.
LEFT, TOP, RIGHT, BOTTOM = 0.5, 0.0, 1.0, 0.5


@plugins.picture("blank_region", version=1)
def blank_region(rgb):
    height, width, _ = rgb.shape
    rgb[round(TOP * height) : round(BOTTOM * height), round(LEFT * width) : round(RIGHT * width)] = 128
    return rgb
