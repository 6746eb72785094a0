"""The kinds of neighbourhood that a drive passes through."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Style:
    weight: float  # how often it is drawn
    lots: dict[str, float] = field(repr=False)  # how often each kind of lot lines the road
    lanes: tuple[int, ...] = (2,)
    block_length: float = 75.0  # metres between junctions
    sidewalk_share: float = 0.9
    sidewalk_width: tuple[float, float] = (1.2, 3.0)
    verge_share: float = 0.3
    kerb_share: float = 0.93
    parking_share: float = 0.0
    relief: float = 0.4  # metres by which the land beside the road rises or falls
    bustle: float = 0.3  # of people and street furniture, 0 to 1
    top_speed: float = 14.0


STYLES = {
    "residential": Style(
        3.0,
        {
            "house": 8,
            "block": 1.5,
            "park": 1,
            "car_park": 0.6,
            "wood": 0.4,
            "works": 0.15,
            "bays": 1.5,
            "yard": 1,
        },
        lanes=(1, 1, 2, 2, 2),
        sidewalk_width=(1.2, 3.8),
        parking_share=0.55,
        verge_share=0.2,
    ),
    "city": Style(
        2.0,
        {"block": 7, "park": 1, "car_park": 1, "works": 0.8, "depot": 0.3, "bays": 1.2, "yard": 0.8},
        lanes=(1, 2, 2, 3, 4, 4),
        block_length=70,
        sidewalk_share=1.0,
        sidewalk_width=(1.8, 5.5),
        verge_share=0.15,
        parking_share=0.5,
        relief=0.15,
        bustle=1.0,
    ),
    "avenue": Style(
        1.8,
        {"park": 4, "block": 2, "house": 1, "car_park": 1, "wood": 1, "works": 0.5, "bays": 0.6, "yard": 1},
        lanes=(2, 2, 3, 4, 4, 6),
        verge_share=0.7,
        parking_share=0.1,
        relief=0.8,
        bustle=0.6,
        top_speed=18,
    ),
    "estate": Style(
        1.5,
        {"car_park": 5, "depot": 2, "block": 2, "works": 1, "park": 1, "bays": 1.5, "yard": 1},
        block_length=60,
        sidewalk_share=0.5,
        verge_share=0.4,
        parking_share=0.2,
        bustle=0.6,
        top_speed=9,
    ),
    "country": Style(
        1.4,
        {"meadow": 4, "wood": 4, "park": 1.5, "house": 2, "yard": 0.6},
        lanes=(1, 2, 2, 2),
        block_length=200,
        sidewalk_share=0.3,
        verge_share=0.6,
        kerb_share=0.35,
        relief=1.8,
        bustle=0.08,
        top_speed=22,
    ),
    "motorway": Style(
        0.5,
        {"meadow": 3, "wood": 4},
        lanes=(4, 4, 6),
        block_length=5000,
        sidewalk_share=0.0,
        verge_share=1.0,
        kerb_share=0.15,
        relief=2.2,
        bustle=0.0,
        top_speed=30,
    ),
}
