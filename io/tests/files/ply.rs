use anyhow::Result;
use gradiance::{Device, Triangle, Vec3, Vec4};
use gradiance_io::{ColoredMesh, PointCloud, Splats};

use crate::support::*;

/// Two Gaussians, all of whose numbers differ.
pub fn splats(degree: usize) -> Splats {
    let mut splats = Splats::default();
    splats.degree = degree;
    splats.means = vec![Vec3::new(1.0, 2.0, 3.0), Vec3::new(4.0, 5.0, 6.0)];
    splats.quats = vec![Vec4::new(7.0, 8.0, 9.0, 10.0), Vec4::new(11.0, 12.0, 13.0, 14.0)];
    splats.scales = vec![Vec3::new(-1.0, -2.0, -3.0), Vec3::new(-4.0, -5.0, -6.0)];
    splats.opacities = vec![0.25, -0.5];
    splats.coeffs = (0..6 * (degree + 1).pow(2)).map(|index| 100.0 + index as f32).collect();
    splats
}

fn header(format: &str, count: u64, kind: &str, names: &str) -> String {
    let properties: String = names.split(' ').map(|name| format!("property {kind} {name}\n")).collect();
    format!("ply\nformat {format} 1.0\nelement vertex {count}\n{properties}end_header\n")
}

#[test]
fn splats_are_written_in_the_order_that_viewers_expect() -> Result<()> {
    let folder = Folder::new();
    splats(1).save(&folder.path("a.ply"))?;
    let rest: String = (0..9).map(|number| format!("f_rest_{number} ")).collect();
    let names =
        format!("x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 {rest}opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3");
    let file = std::fs::read(folder.path("a.ply"))?;
    let body = file.strip_prefix(header("binary_little_endian", 2, "float", &names).as_bytes()).unwrap();
    let values: Vec<f32> = body.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
    assert_eq!(values.len(), 52);
    assert_eq!(values[..9], [1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 100.0, 101.0, 102.0]);
    assert_eq!(values[9..18], [103.0, 106.0, 109.0, 104.0, 107.0, 110.0, 105.0, 108.0, 111.0]);
    assert_eq!(values[18..26], [0.25, -1.0, -2.0, -3.0, 7.0, 8.0, 9.0, 10.0]);
    Ok(())
}

#[test]
fn splats_of_every_degree_survive_a_file_and_a_device() -> Result<()> {
    let folder = Folder::new();
    for splats in (0..=4).map(splats).chain([Splats::default()]) {
        Splats::download(&splats.upload(&Device::cpu())?)?.save(&folder.path("a.ply"))?;
        assert!(Splats::are_in(&folder.path("a.ply"))?);
        assert_eq!(Splats::open(&folder.path("a.ply"))?, splats);
    }
    let mut uneven = splats(1);
    uneven.opacities.pop();
    assert_fails(uneven.save(&folder.path("b.ply")), &["opacities"]);
    Ok(())
}

#[test]
fn other_trainers_splats_are_read_by_name() -> Result<()> {
    let names = "rot_0 rot_1 rot_2 rot_3 scale_0 scale_1 scale_2 filter_3D opacity f_dc_0 f_dc_1 f_dc_2 x y z";
    let rows = "7 8 9 10 -1 -2 -3 0 0.25 100 101 102 1 2 3\n11 12 13 14 -4 -5 -6 0 -0.5 103 104 105 4 5 6";
    let big_endian = rows.split_whitespace().flat_map(|word| word.parse::<f64>().unwrap().to_be_bytes());
    let files = [
        (header("ascii", 2, "float", names) + rows).replace('\n', "\r\n").into_bytes(),
        header("binary_big_endian", 2, "double", names).bytes().chain(big_endian).collect(),
    ];
    for file in files {
        let mut found = Splats::open(&Folder::new().write("a.ply", file))?;
        assert_warns(&std::mem::take(&mut found.warnings), &["filter_3D"]);
        assert_eq!(found, splats(0));
    }
    Ok(())
}

#[test]
fn broken_files_name_the_cause() {
    let open = |text: String| Splats::open(&Folder::new().write("a.ply", text));
    assert_fails(open("solid\n".into()), &["a.ply", "'ply'"]);
    assert_fails(open(header("ascii", 0, "float", "x y z")), &["`scale_0`"]);
    assert_fails(open(header("ascii", 0, "float", "x f_rest_0")), &["1 `f_rest`"]);
    assert_fails(open(header("ascii", 0, "uint", "packed_position")), &["compressed"]);

    let open = |text: String| PointCloud::open(&Folder::new().write("a.ply", text));
    assert_fails(open(header("binary_little_endian", 1 << 60, "float", "x y z") + "twelve bytes"), &["row 2"]);
    assert_fails(open(header("ascii", 2, "float", "x y z") + "1 2 3\n4 five 6\n"), &["row 2"]);
    let garbled = header("ascii", 2, "float", "x y z w").replace("property float w", "proprety float w");
    assert_fails(open(garbled + "1 2 3 0\n4 5 6 0\n"), &["line 7", "proprety"]);
    let endless = header("ascii", 0, "float", "x y z").replace("element", "element void 999999999999999\nelement");
    assert_fails(open(endless), &["`void`"]);
}

#[test]
fn point_colours_come_in_any_type() -> Result<()> {
    let cases = [
        ("uchar", "red green blue", "51 102 255"),
        ("ushort", "diffuse_red diffuse_green diffuse_blue", "13107 26214 65535"),
        ("float", "r g b", "0.2 0.4 1"),
        ("float", "red green blue", "51 102 255"),
        ("float", "f_dc_0 f_dc_1 f_dc_2", "-1.063472 -0.354491 1.772454"),
    ];
    for (kind, names, values) in cases {
        let start = "element face 1\nproperty list uchar int vertex_indices\nelement vertex 2\n\
            property double x\nproperty double y\nproperty double z\n";
        let header = header("ascii", 2, kind, names).replace("element vertex 2\n", start);
        let folder = Folder::new();
        let path = folder.write("a.ply", format!("{header}3 0 1 1\nnan 0 0 {values}\n1 2 3 {values}\n"));
        let cloud = PointCloud::open(&path)?;
        assert_eq!(cloud.positions, [Vec3::new(1.0, 2.0, 3.0)]);
        assert!(cloud.colors[0].abs_diff_eq(Vec3::new(0.2, 0.4, 1.0), 1e-5), "{kind} {names}: {:?}", cloud.colors);
        assert_warns(&cloud.warnings, &["not finite: number 1"]);
        assert!(!Splats::are_in(&path)?);
    }
    Ok(())
}

#[test]
fn a_coloured_mesh_reads_back_and_a_bad_one_is_not_written() -> Result<()> {
    let folder = Folder::new();
    let path = folder.path("a.ply");
    let colors = [Vec3::X, Vec3::splat(0.2), Vec3::new(0.0, 1.0, 0.6)];
    let mesh = ColoredMesh { positions: &Vec3::AXES, colors: &colors, triangles: &[Triangle([2, 0, 1])] };
    let message = ColoredMesh { triangles: &[Triangle([0, 1, 3])], ..mesh }.save(&path).unwrap_err().message;
    assert!(message.contains("index 3") && !path.exists(), "{message}");
    mesh.save(&path)?;
    let cloud = PointCloud::open(&path)?;
    assert_eq!((cloud.positions, cloud.colors), (Vec3::AXES.into(), colors.into()));
    assert!(std::fs::read(&path)?.ends_with(&[3, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0]));
    Ok(())
}
