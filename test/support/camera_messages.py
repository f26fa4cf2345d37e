"""Camera messages that need no ROS installation."""

from types import SimpleNamespace

import cv2
from support.laser_messages import make_header


def make_raw_image(pixels, encoding="rgb8", *, frame="camera", stamp_s=0.0):
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": pixels[0].size, "encoding": encoding}
    return SimpleNamespace(header=make_header(stamp_s, frame), data=pixels.tobytes(), **layout)


def make_compressed_image(pixels, *, frame="camera", stamp_s=0.0):
    data = cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes()
    return SimpleNamespace(header=make_header(stamp_s, frame), format="jpeg", data=data)


def make_camera_info(focal_length_px=100.0, **overrides):
    fields = {
        "width": 320,
        "height": 320,
        "k": [focal_length_px, 0, 165, 0, focal_length_px, 155, 0, 0, 1],
        "distortion_model": "plumb_bob",
        "d": (),
        "roi": SimpleNamespace(width=0, height=0),
    }
    return SimpleNamespace(**fields | overrides)
