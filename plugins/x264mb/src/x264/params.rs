//! x264's settings.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr;

use x264_sys as sys;

use super::Error;

/// An `x264_param_t` that owns the strings parsed into it. Set only its numeric fields directly.
pub struct Params(sys::x264_param_t);

impl Params {
    /// x264's defaults under a speed preset and a comma-separated list of tunings.
    pub fn new(preset: Option<&str>, tunings: &str) -> Result<Self, Error> {
        let refusal = || Error::Preset {
            preset: preset.unwrap_or_default().into(),
            tunings: tunings.into(),
        };
        let preset = preset
            .map(CString::new)
            .transpose()
            .map_err(|_| refusal())?;
        let tunings = CString::new(tunings).map_err(|_| refusal())?;
        let mut params = MaybeUninit::uninit();
        // SAFETY: the strings are null or live, and the call fills in all of `params` first.
        unsafe {
            let (preset, tunings) = (nullable(preset.as_deref()), tunings.as_ptr());
            if sys::x264_param_default_preset(params.as_mut_ptr(), preset, tunings) < 0 {
                return Err(refusal());
            }
            Ok(Self(params.assume_init()))
        }
    }

    /// Sets an option by its name on x264's command line. A switch needs no value.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        let bad_name = || Error::OptionName(name.into());
        let bad_value = || Error::OptionValue {
            name: name.into(),
            value: value.unwrap_or_default().into(),
        };
        let name = CString::new(name).map_err(|_| bad_name())?;
        let value = value
            .map(CString::new)
            .transpose()
            .map_err(|_| bad_value())?;
        // SAFETY: the strings are null or live, and x264 copies any that it keeps.
        match unsafe {
            sys::x264_param_parse(&mut self.0, name.as_ptr(), nullable(value.as_deref()))
        } {
            0 => Ok(()),
            sys::X264_PARAM_BAD_NAME => Err(bad_name()),
            _ => Err(bad_value()),
        }
    }

    /// Turns off what the profile, under x264's name for it, does not allow.
    pub fn restrict_to(&mut self, profile: &'static str) -> Result<(), Error> {
        let name = CString::new(profile).map_err(|_| Error::Profile(profile))?;
        // SAFETY: both pointers are live.
        match unsafe { sys::x264_param_apply_profile(&mut self.0, name.as_ptr()) } {
            0 => Ok(()),
            _ => Err(Error::Profile(profile)),
        }
    }

    /// Turns off the analysis that a first pass does not need. Other passes are left alone.
    pub fn speed_up_first_pass(&mut self) {
        // SAFETY: the pointer is live.
        unsafe { sys::x264_param_apply_fastfirstpass(&mut self.0) }
    }
}

impl Deref for Params {
    type Target = sys::x264_param_t;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Params {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Drop for Params {
    fn drop(&mut self) {
        // SAFETY: this frees only the strings that `set` made; an encoder keeps its own copies.
        unsafe { sys::x264_param_cleanup(&mut self.0) }
    }
}

fn nullable(text: Option<&CStr>) -> *const std::ffi::c_char {
    text.map_or(ptr::null(), CStr::as_ptr)
}

/// The limits of the H.264 level with this `level_idc`.
pub fn level(idc: u8) -> Option<sys::x264_level_t> {
    let table = (&raw const sys::x264_levels).cast::<sys::x264_level_t>();
    (0..)
        // SAFETY: the table is constant, and reading stops at its terminator.
        .map(|index| unsafe { table.add(index).read() })
        .take_while(|level| level.level_idc != 0)
        .find(|level| level.level_idc == idc)
}
