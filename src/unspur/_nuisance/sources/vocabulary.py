"""The phrases from which a shortcut is named, if the user gives none. They name circumstances, and not subjects."""

from typing import NamedTuple


class Theme(NamedTuple):
    phrases: tuple[str, ...]
    is_exclusive: bool  # whether its phrases can sort the rows, since one describes nearly each


def _one_of(phrases: str) -> Theme:
    return Theme(tuple(phrases.split(", ")), is_exclusive=True)


def _any_of(phrases: str) -> Theme:
    return Theme(tuple(phrases.split(", ")), is_exclusive=False)


FOR_IMAGES = (
    _one_of(
        "underwater, the sea, a beach, a lake, a river, a swimming pool, a forest, grass, a farm, a garden, a desert, "
        "snow, mountains, a cliff, rocks, the sky, a road, a city street, a race track, a stadium, a sports field, "
        "a gym, a stage, a kitchen, a living room, a bedroom, an office, a shop, a hospital, a laboratory, a cage, "
        "the inside of a car"
    ),
    _one_of(
        "a white background, a black background, a grey background, a red background, a yellow background, "
        "a green background, a blue background, a cluttered background, a brick wall, a wooden table, "
        "a curtain, a carpet"
    ),
    _one_of(
        "a photograph, a sketch, a line drawing, a cartoon, clip art, a painting, a watercolour, a 3D render, "
        "a sculpture, a toy, a screenshot, a scanned document, a diagram"
    ),
    _one_of(
        "a colour photo, a black and white photo, a sepia photo, a red photo, an orange photo, a yellow photo, "
        "a green photo, a blue photo, a purple photo, a pink photo"
    ),
    _one_of(
        "daylight, a sunset, night, fog, rain, studio lighting, a camera flash, a dark picture, an overexposed picture"
    ),
    _one_of("a sharp picture, a blurry picture, a grainy picture, a pixelated picture"),
    _one_of("a close-up, a distant view, a view from above, a side view, a front view, a tilted picture"),
    _one_of("a man, a woman"),
    _one_of("a baby, a child, a young adult, an old person"),
    _one_of("dark skin, light skin"),
    _any_of("a crowd, a hand, glasses, a hat, a beard, make-up, a uniform"),
    _any_of(
        "a ruler, printed text, handwriting, a watermark, a logo, a date stamp, an arrow, ink marks, a sticker, "
        "a black border, a white border, a medical tube, electrodes and wires, a bandage"
    ),
)

FOR_TEXTS = (
    _one_of(
        "food and restaurants, films and television, books, music, video games, phones and electronics, software, "
        "clothes, cars, travel and hotels, sport, politics, religion, crime and police, war, immigration, "
        "race and ethnicity, sexuality, health and medicine, science, school, work, money and prices, family, "
        "animals, weather, law, history, customer service, shipping and delivery"
    ),
    _one_of("horror, comedy, romance, science fiction, action, a documentary"),
    _one_of("a man, a woman"),
    _any_of(
        "Muslims, Jews, Christians, Black people, white people, Asian people, gay people, transgender people, "
        "disabled people"
    ),
    _any_of(
        "formal writing, slang, swearing, a question, an apology, a list of steps, computer code, a web link, "
        "an advertisement, numbers and dates"
    ),
)
