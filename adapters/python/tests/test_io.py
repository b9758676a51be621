import json
import pickle
import struct

import pytest
import torch

from gradiance.io import read_scene, read_splats


@pytest.mark.parametrize("scale", [1, 4])
def test_a_scene_gives_posed_photographs(scale, tmp_path):
    # An uncompressed TGA of 4 by 2 pixels, from the top, in the order blue, green, red.
    colors = torch.arange(24, dtype=torch.uint8).view(2, 4, 3)
    header = struct.pack("<3B9x2H2B", 0, 0, 2, 4, 2, 24, 0x20)
    (tmp_path / "a.tga").write_bytes(header + bytes(colors.flip(2).flatten().tolist()))
    pose = [[scale, 0, 0, 1], [0, scale, 0, 2], [0, 0, scale, 3], [0, 0, 0, 1]]
    frames = [{"file_path": name, "transform_matrix": pose} for name in ("a.tga", "missing.tga")]
    camera = {"fl_x": 5, "fl_y": 6, "cx": 2, "cy": 1, "w": 4, "h": 2}
    (tmp_path / "transforms.json").write_text(json.dumps(camera | {"frames": frames}))

    with pytest.warns(UserWarning, match="missing.tga"):
        scene = read_scene(tmp_path)
    (frame,) = scene.frames
    assert (frame.path, scene.test_frames, scene.points.shape) == (tmp_path / "a.tga", [], (0, 3))
    photograph = frame.load()
    assert torch.equal(photograph.colors, colors) and photograph.alpha is None
    assert photograph.intrinsics.tolist() == [5, 6, 2, 1]
    assert photograph.viewmat.tolist() == [[1, 0, 0, -1], [0, -1, 0, 2], [0, 0, -1, 3], [0, 0, 0, 1]]
    assert frame.load(2).colors.shape == (1, 2, 3)
    assert torch.equal(pickle.loads(pickle.dumps(frame)).load().colors, colors)


def test_splats_come_as_the_renderer_takes_them(tmp_path):
    counts = {"f_dc": 3, "f_rest": 9, "scale": 3, "rot": 4}
    names = ["x", "y", "z", "opacity", *(f"{name}_{index}" for name, count in counts.items() for index in range(count))]
    lines = ["ply", "format ascii 1.0", "element vertex 1", *(f"property float {name}" for name in names), "end_header"]
    (tmp_path / "a.ply").write_text("\n".join([*lines, " ".join(map(str, range(len(names)))), ""]))
    means, quats, scales, opacities, coeffs, degree = read_splats(tmp_path / "a.ply")
    assert (means.tolist(), opacities.tolist(), degree) == ([[0, 1, 2]], [3], 1)
    assert coeffs.tolist() == [[[4, 5, 6], [7, 10, 13], [8, 11, 14], [9, 12, 15]]]
    assert (scales.tolist(), quats.tolist()) == ([[16, 17, 18]], [[19, 20, 21, 22]])


@pytest.mark.parametrize("read", [read_scene, read_splats])
def test_a_bad_file_is_named(read, tmp_path):
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(OSError, match="bad.json"):
        read(tmp_path / "bad.json")
