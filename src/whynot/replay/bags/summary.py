"""Summarizes a bag's sensor topics and tf tree in one pass."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from whynot.replay.bags.bag import (
    CAMERA_INFO_TYPE,
    CLOUD_TYPE,
    IMAGE_TYPES,
    ODOMETRY_TYPE,
    SCAN_TYPE,
    TF_TYPES,
    Bag,
    deserialize_record,
)
from whynot.replay.log import SkipLog
from whynot.sensors.messages import Message


@dataclass
class FrameLink:
    """The transform from a parent frame to a child frame, over the whole bag."""

    first_transform: Message  # A TransformStamped.
    is_dynamic: bool = False
    is_translating: bool = False  # False for a link that only rotates, such as a joint.

    @property
    def parent_frame(self) -> str:
        return get_frame_id(self.first_transform)


class BagSummary:
    """The message count and the first message of each sensor topic, and the links on each tf topic."""

    def __init__(self, bag: Bag, *, include_cameras: bool) -> None:
        self.skip_log = SkipLog()
        self.message_counts: Counter[str] = Counter()
        self.scans: dict[str, Message] = {}
        self.clouds: dict[str, Message] = {}
        self.odometry: dict[str, Message] = {}
        self.images: dict[str, Message] = {}
        self.camera_infos: dict[str, Message] = {}
        self.links: dict[str, dict[str, FrameLink]] = defaultdict(dict)  # By topic, then by child frame.

        first_messages_by_type = {SCAN_TYPE: self.scans, CLOUD_TYPE: self.clouds, ODOMETRY_TYPE: self.odometry}
        if include_cameras:
            first_messages_by_type |= {CAMERA_INFO_TYPE: self.camera_infos} | dict.fromkeys(IMAGE_TYPES, self.images)
        message_types = {*first_messages_by_type, *TF_TYPES}
        for record in bag.read_records(lambda channel: channel.message_type in message_types, self.skip_log):
            topic, message_type, _ = record.channel
            self.message_counts[topic] += 1
            if topic in first_messages_by_type.get(message_type, ()):
                continue
            if (message := deserialize_record(record, self.skip_log)) is None:
                continue
            if message_type in TF_TYPES:
                _update_links(self.links[topic], message.transforms)
            else:
                first_messages_by_type[message_type][topic] = message


def _update_links(links: dict[str, FrameLink], transforms: list[Message]) -> None:
    for stamped in transforms:
        parent_frame, child_frame = get_frame_id(stamped), get_child_frame_id(stamped)
        if not (parent_frame and child_frame):  # tf2 rejects these.
            continue
        link = links.get(child_frame) or links.setdefault(child_frame, FrameLink(stamped))
        if not link.is_translating and parent_frame == link.parent_frame:
            link.is_dynamic |= stamped.transform != link.first_transform.transform
            link.is_translating = stamped.transform.translation != link.first_transform.transform.translation


def get_frame_id(message: Message) -> str:
    return message.header.frame_id.lstrip("/")


def get_child_frame_id(message: Message) -> str:
    return message.child_frame_id.lstrip("/")
