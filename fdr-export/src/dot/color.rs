//! Colour scales. The palettes are Cynthia Brewer's, from <https://colorbrewer2.org>.

use std::fmt;

/// Red, green and blue, as in `0xFF8000`.
#[derive(Clone, Copy)]
pub(super) struct Color(pub u32);

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:06X}", self.0)
    }
}

/// Evenly spaced colours for the values from `lowest` to 1.
pub(super) struct Scale {
    lowest: f64,
    stops: &'static [u32],
}

/// OrRd: from almost white at 0 to dark red at 1.
pub(super) const HEAT: Scale = Scale {
    lowest: 0.0,
    stops: &[
        0xFFF7EC, 0xFEE8C8, 0xFDD49E, 0xFDBB84, 0xFC8D59, 0xEF6548, 0xD7301F, 0xB30000, 0x7F0000,
    ],
};

/// PiYG: from pink at -1, through almost white, to green at 1.
pub(super) const GROWTH: Scale = Scale {
    lowest: -1.0,
    stops: &[
        0x8E0152, 0xC51B7D, 0xDE77AE, 0xF1B6DA, 0xFDE0EF, 0xF7F7F7, 0xE6F5D0, 0xB8E186, 0x7FBC41,
        0x4D9221, 0x276419,
    ],
};

impl Scale {
    /// Blends the two nearest stops by hue, saturation and value, as `llvm-xray` does.
    pub(super) fn at(&self, value: f64) -> Color {
        let last = self.stops.len() - 1;
        let step = (1.0 - self.lowest) / last as f64;
        let distance = value.clamp(self.lowest, 1.0) - self.lowest;
        let below = (distance / step).floor();
        let [from, to] = [0, 1].map(|next| Hsv::from(self.stops[last.min(below as usize + next)]));
        from.towards(to, (distance - below * step) / step).into()
    }
}

#[derive(Clone, Copy)]
struct Hsv {
    degrees: f64,
    saturation: f64,
    value: f64,
}

impl From<u32> for Hsv {
    fn from(rgb: u32) -> Self {
        let [red, green, blue] = [16, 8, 0].map(|shift| f64::from(rgb >> shift & 0xFF) / 255.0);
        let value = red.max(green).max(blue);
        let chroma = value - red.min(green).min(blue);
        let sixths = match value {
            _ if chroma == 0.0 => 0.0,
            _ if value == red => ((green - blue) / chroma).rem_euclid(6.0),
            _ if value == green => (blue - red) / chroma + 2.0,
            _ => (red - green) / chroma + 4.0,
        };
        // No stop is black.
        Self {
            degrees: sixths * 60.0,
            saturation: chroma / value,
            value,
        }
    }
}

impl Hsv {
    fn towards(self, other: Self, share: f64) -> Self {
        let between = |from: f64, to: f64, share: f64| from + share * (to - from);
        let (low, high, turned) = if self.degrees <= other.degrees {
            (self.degrees, other.degrees, share)
        } else {
            (other.degrees, self.degrees, 1.0 - share)
        };
        // The hue takes the shorter way round.
        let low = if high - low > 180.0 { low + 360.0 } else { low };
        Self {
            degrees: between(low, high, turned) % 360.0,
            saturation: between(self.saturation, other.saturation, share),
            value: between(self.value, other.value, share),
        }
    }
}

impl From<Hsv> for Color {
    fn from(
        Hsv {
            degrees,
            saturation,
            value,
        }: Hsv,
    ) -> Self {
        let (sixths, chroma) = (degrees / 60.0, value * saturation);
        let middle = chroma * (1.0 - (sixths % 2.0 - 1.0).abs());
        let channels = match sixths as u8 {
            0 => [chroma, middle, 0.0],
            1 => [middle, chroma, 0.0],
            2 => [0.0, chroma, middle],
            3 => [0.0, middle, chroma],
            4 => [middle, 0.0, chroma],
            _ => [chroma, 0.0, middle],
        };
        let [red, green, blue] =
            channels.map(|part| (255.0 * (part + (value - chroma)) + 0.5) as u8);
        Self(u32::from_be_bytes([0, red, green, blue]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_passes_through_its_stops_and_ends_at_the_last() {
        for scale in [HEAT, GROWTH] {
            let step = (1.0 - scale.lowest) / (scale.stops.len() - 1) as f64;
            for (index, &stop) in scale.stops.iter().enumerate() {
                assert_eq!(scale.at(scale.lowest + index as f64 * step).0, stop);
            }
            assert_eq!(scale.at(f64::INFINITY).0, scale.at(1.0).0);
        }
    }
}
