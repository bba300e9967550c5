//! Everything but the driver, against a decoder that checks what it is given.

mod double;
mod element;
mod governing;
mod scheduling;
mod streams;
