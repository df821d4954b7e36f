from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anatomark import ImageError, InputError
from anatomark.data.images import as_spacing, find_images, header, read_header, read_image

PICTURE = np.add.outer(np.arange(40) * 2, np.arange(60) * 2).astype(np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.jpg"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_each_format_gives_the_same_grey_values(name, mode):
    Image.fromarray(PICTURE).convert(mode).save(name)
    np.testing.assert_allclose(read_image(Path(name)), PICTURE, atol=4 * ("jpg" in name))
    assert read_header(Path(name)).size == (60, 40)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_not_clipped(name):
    Image.fromarray(PICTURE.astype(np.uint16) * 300).save(name)
    np.testing.assert_array_equal(read_image(Path(name)), PICTURE * 300.0)


def test_a_palette_gives_its_colours_not_its_indices():
    image = Image.fromarray(255 - PICTURE).convert("P")
    image.putpalette([255 - index for index in range(256) for _ in range(3)])
    image.save("a.png")
    np.testing.assert_array_equal(read_image(Path("a.png")), PICTURE)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_as_a_viewer_does(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(name, exif=exif)
    np.testing.assert_allclose(read_image(Path(name)), PICTURE, atol=4)
    assert read_header(Path(name)).size == (60, 40)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.jpg"])
def test_half_a_file_is_an_error_that_names_it(name):
    Image.fromarray(np.random.default_rng(0).integers(255, size=(200, 300), dtype=np.uint8)).save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:20000])
    with pytest.raises(ImageError, match=name):
        read_image(Path(name))


def test_other_unusable_files_give_their_cause(monkeypatch):
    Path("empty.png").touch()
    Path("text.png").write_text("hello")
    Image.fromarray(PICTURE).save("stack.tif", save_all=True, append_images=[Image.fromarray(PICTURE)])
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save("nan.tif")
    Image.new("L", (100, 100)).save("large.png")
    monkeypatch.setattr(header, "MAX_PIXELS", 9999)
    causes = {"empty.png": "is empty", "text.png": "not a readable", "stack.tif": "several", "nan.tif": "not finite"}
    for name, cause in (causes | {"large.png": "limit", "gone.png": "No such file"}).items():
        with pytest.raises(ImageError, match=f"{name}: .*{cause}"):
            read_image(Path(name))


def test_strays_are_counted_and_our_own_pictures_are_not_inputs(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in ("b.PNG", "sub/a.jpeg", "Thumbs.db", "._b.PNG", "b.PNG.overlay.jpg"):
        (tmp_path / name).touch()
    assert find_images(tmp_path) == ([tmp_path / "b.PNG", tmp_path / "sub/a.jpeg"], 2)


@pytest.mark.parametrize("spacing", [0, -0.1, float("nan"), 100, "0.1", True, [0.1] * 4, [0.01, 1]])
def test_an_impossible_spacing_is_refused(spacing):
    with pytest.raises(InputError, match="spacing"):
        as_spacing(spacing)
