//! Plain values that the API and the layers below it share. They exist also where the recorder is compiled out.

pub mod phases;
mod rate;
pub mod sampling;
pub mod spans;
mod text;

pub use rate::Rate;
pub use text::Text;
