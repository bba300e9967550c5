use std::env;
use std::path::PathBuf;

/// The entry points of libnvcuvid that we call.
const NVCUVID_CALLS: &str = "tcuvid(GetDecoderCaps|(Create|Reconfigure|Destroy)Decoder\
    |DecodePicture|GetDecodeStatus|(Map|Unmap)VideoFrame64|(Create|Destroy)VideoParser\
    |ParseVideoData)";

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    bindgen::builder()
        .header_contents(
            "nvcuvid.h",
            "#include <stddef.h>\n\
             #include <ffnvcodec/dynlink_cuda.h>\n\
             #include <ffnvcodec/dynlink_nvcuvid.h>\n",
        )
        .allowlist_type(NVCUVID_CALLS)
        .allowlist_type("CUvideopacketflags|cudaVideoCreateFlags")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .generate()
        .expect("NVIDIA's codec headers are needed: install libffmpeg-nvenc-dev (nv-codec-headers)")
        .write_to_file(out_dir.join("nvcuvid.rs"))
        .expect("OUT_DIR is writable");
}
