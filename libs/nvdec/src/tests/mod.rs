//! Everything but the driver, against a decoder that checks what it is given.

mod governing;
mod scheduling;
