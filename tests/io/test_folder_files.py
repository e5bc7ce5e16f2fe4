import pytest

from s4tc_jax.errors import InputError
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.folders import gather, list_images, pair, read_split, stem


def touch(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch()
    return [folder / name for name in names]


def test_junk_is_ignored(tmp_path):
    touch(tmp_path, ".DS_Store", "._x.png", "Thumbs.db", "notes.txt", "c.ome.tif", "b.nii.gz", "a.1.JPG")
    (tmp_path / "folder.png").mkdir()
    assert list(map(stem, list_images(tmp_path))) == ["a.1", "b", "c"]


def test_gather(tmp_path):
    paths = touch(tmp_path / "one", "a.png", "b.png")
    assert gather([tmp_path / "one", paths[0]]) == paths
    with pytest.raises(InputError, match=r"a\.png and .*A\.jpg"):
        gather([*paths, *touch(tmp_path / "two", "A.jpg")])
    with pytest.raises(InputError, match="no such file"):
        gather([tmp_path / "absent"])
    with pytest.raises(InputError, match="holds no images"):
        gather([tmp_path])


def test_pairing(tmp_path):
    images = touch(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg", "d.jpg", "d_l.jpg", "é.jpg")
    masks = touch(
        tmp_path / "labels", "a.png", "b_mask.png", "c_GT.png", "d.png", "d_l.png", "e\u0301.png", "x.png"
    )
    assert pair(images, tmp_path / "labels") == list(zip(images, masks, strict=False))


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (["a.jpg"], ["b.png"], r"a\.jpg: no mask"),
        (["a.jpg"], ["a.png", "a_mask.png"], r"a\.png and .*a_mask\.png"),
        (["a.jpg", "a.png"], ["a.png"], "would share"),
    ],
)
def test_unclear_pairing(tmp_path, images, masks, message):
    touch(tmp_path / "labels", *masks)
    with pytest.raises(InputError, match=message):
        pair(touch(tmp_path / "images", *images), tmp_path / "labels")


KNOWN = ["a", "a.1", "é, b", "007"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "a.1\né, b\n007",
        "a.1.bmp\r\n\r\n é, b.JPG \r\n007.nii.gz\r\n007\r\n",
        'sep=;\r"a.1";;\r"é, b";;\r;;\r007;;\r',
        "# held out\nimages/a.1.png\ne\u0301, b\nC:\\data\\007.png\n",
    ],
)
def test_split_lists(tmp_path, text, encoding):
    (tmp_path / "t.txt").write_bytes(text.encode(encoding))
    assert read_split(tmp_path / "t.txt", KNOWN) == KNOWN[1:]


@pytest.mark.parametrize(
    "content", [b"a.2", b"7", b"a,007", b"a x/007.png", b"name\na", b"\xe9, b", b"", b"a.png"]
)
def test_unclear_split_lists(tmp_path, content):
    (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"t\.txt"):
        read_split(tmp_path / "t.txt", [*KNOWN, "a.png"])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "new" / "a.nii.gz"
    with atomic(path) as temporary:
        temporary.write_text("old")
        assert temporary.name.endswith(".nii.gz")
        assert list_images(path.parent) == []
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
    assert path.stat().st_mode == touch(tmp_path, "plain")[0].stat().st_mode
