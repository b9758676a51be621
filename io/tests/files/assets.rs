use std::path::Path;

use anyhow::Result;
use gradiance::{Triangle, Vec2, Vec3, Vec4};
use gradiance_io::{Asset, PbrMaterial, Picture};
use serde_json::{Value, json};

use crate::support::*;

/// A square that faces +z, with a material for each half.
pub fn square(origin: f64) -> Asset {
    let mut asset = Asset::default();
    asset.positions = [[0.0, 0.0], [0.25, 0.0], [0.25, 0.25], [0.0, 0.25]].map(|[x, y]| [origin + x, y, 0.0]).into();
    asset.normals = vec![Vec3::Z; 4];
    asset.tangents = vec![Vec4::X + Vec4::W; 4];
    asset.uvs = vec![Vec2::Y, Vec2::ONE, Vec2::X, Vec2::ZERO];
    asset.colors = vec![Vec3::ONE; 4];
    asset.triangles = vec![Triangle([0, 1, 2]), Triangle([0, 2, 3])];
    asset.materials = vec![PbrMaterial::plain(0.2, 0.6), PbrMaterial::plain(1.0, 0.0)];
    asset.materials[0].base_color = Picture::from_fn(2, 2, |column, row| Vec3::new(column as f32, row as f32, 0.216));
    asset.materials[0].normal_map.pixels[0] = Vec3::new(0.0, 0.6, 0.8);
    asset.materials[0].triangles.push(0..1);
    asset.materials[1].triangles.push(1..2);
    asset
}

/// The description and the binary chunk.
fn chunks(path: &Path) -> Result<(Value, Vec<u8>)> {
    let bytes = std::fs::read(path)?;
    let glb = gltf::Glb::from_slice(&bytes)?;
    Ok((serde_json::from_slice(&glb.json)?, glb.bin.unwrap().into()))
}

/// The square, after a change to its description.
fn edited(edit: impl FnOnce(&mut Value)) -> Result<gradiance_io::Result<Asset>> {
    let folder = Folder::new();
    square(0.0).save(&folder.path("a.glb"))?;
    let (mut description, binary) = chunks(&folder.path("a.glb"))?;
    edit(&mut description);
    let header = gltf::binary::Header { magic: *b"glTF", version: 2, length: 0 };
    let glb = gltf::Glb { header, json: serde_json::to_vec(&description)?.into(), bin: Some(binary.into()) };
    Ok(Asset::open(&folder.write("a.glb", glb.to_vec()?)))
}

#[test]
fn an_asset_reads_back_even_far_from_the_origin() -> Result<()> {
    let folder = Folder::new();
    for origin in [0.0, 1e8] {
        let written = square(origin);
        written.save(&folder.path("a.glb"))?;
        let read = Asset::open(&folder.path("a.glb"))?;
        assert_eq!((&read.positions, &read.uvs), (&written.positions, &written.uvs));
        assert_eq!(read.triangles, written.triangles);
        assert_eq!((read.normals[0], read.tangents[0], read.warnings.len()), (Vec3::Z, Vec4::X + Vec4::W, 0));
        for (read, written) in read.materials.iter().zip(&written.materials) {
            assert_eq!(read.triangles, written.triangles);
            assert!(read.base_color.psnr(&written.base_color) > 50.0 && read.finish.psnr(&written.finish) > 50.0);
            assert!(read.normal_map.psnr(&written.normal_map) > 45.0);
        }
    }
    Ok(())
}

#[test]
fn textures_have_the_colour_spaces_and_channels_of_gltf() -> Result<()> {
    let folder = Folder::new();
    square(0.0).save(&folder.path("a.glb"))?;
    let (description, binary) = chunks(&folder.path("a.glb"))?;
    let first_row = |texture: &Value| -> Result<Vec<u8>> {
        let number = |value: &Value| value.as_u64().unwrap() as usize;
        let image = &description["images"][number(&description["textures"][number(&texture["index"])]["source"])];
        let view = &description["bufferViews"][number(&image["bufferView"])];
        let image = image::load_from_memory(&binary[number(&view["byteOffset"])..][..number(&view["byteLength"])])?;
        Ok(image.as_bytes()[..3 * image.width() as usize].into())
    };
    let material = &description["materials"][0];
    assert_eq!(first_row(&material["pbrMetallicRoughness"]["baseColorTexture"])?, [0, 0, 128, 255, 0, 128]);
    assert_eq!(first_row(&material["pbrMetallicRoughness"]["metallicRoughnessTexture"])?, [255, 51, 153]);
    assert_eq!(first_row(&material["normalTexture"])?[..2], [128, 204]);
    Ok(())
}

#[test]
fn nodes_move_and_mirror_their_meshes_and_factors_scale_textures() -> Result<()> {
    let asset = edited(|file| {
        file["nodes"] = json!([{ "children": [1], "translation": [0, 0, 5] }, { "mesh": 0, "scale": [-4, 1, 1] }]);
        file["materials"][1]["pbrMetallicRoughness"] =
            json!({ "baseColorFactor": [0.5, 0, 1, 1], "roughnessFactor": 0.25 });
        file["materials"][1]["emissiveFactor"] = json!([1, 1, 1]);
    })??;
    assert_eq!((asset.positions[1], asset.triangles[0]), ([-1.0, 0.0, 5.0], Triangle([0, 2, 1])));
    assert_eq!((asset.normals[0], asset.tangents[0]), (Vec3::Z, -Vec4::X - Vec4::W));
    assert_eq!(asset.materials[1].base_color.pixels, [Vec3::new(0.5, 0.0, 1.0)]);
    assert_eq!(asset.materials[1].finish.pixels, [Vec3::new(0.0, 0.25, 1.0)]);
    assert!(asset.warnings[0].message.contains("emission"));
    Ok(())
}

#[test]
fn a_malformed_asset_is_refused_with_its_cause() -> Result<()> {
    let cases = [
        ("/nodes/0", json!({ "children": [0] }), "node 0 is in the scene twice"),
        ("/nodes/0/mesh", json!(7), "no mesh 7"),
        ("/accessors/0/count", json!(1_u64 << 60), "holds 4 of"),
        ("/accessors/0/count", json!(2), "there are 2 positions"),
        ("/accessors/0/type", json!("VEC2"), "expected 3"),
        ("/bufferViews/0/byteOffset", json!(u64::MAX), "past the end"),
        ("/images/0", json!({ "uri": "a.png" }), "not in the file's binary chunk"),
        ("/asset", json!({ "version": "2.1", "minVersion": "2.1" }), "needs glTF 2.1"),
        ("/scenes/0/nodes", json!([]), "no triangles"),
    ];
    for (place, value, cause) in cases {
        let message = edited(|file| *file.pointer_mut(place).unwrap() = value)?.unwrap_err().message;
        assert!(message.contains(cause), "{place}: {message}");
    }
    let too_few = edited(|file| {
        file["accessors"][0]["count"] = 2.into();
        file["meshes"][0]["primitives"][0]["attributes"] = json!({ "POSITION": 0 });
    });
    assert_fails(too_few?, &["an index is past"]);
    let folder = Folder::new();
    let mut asset = square(0.0);
    asset.positions[2][1] = f64::NAN;
    assert!(asset.save(&folder.path("a.glb")).is_err() && !folder.path("a.glb").exists());
    Ok(())
}
