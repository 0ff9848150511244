//! `bind MODULE FOLDER` writes what Node needs to run a module. The `wasm-bindgen` program does the
//! same, but takes minutes to build.

use std::{env, error::Error};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, folder] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: bind MODULE FOLDER".into());
    };
    Ok(wasm_bindgen_cli_support::Bindgen::new()
        .input_path(module)
        .nodejs(true)?
        .generate(folder)?)
}
