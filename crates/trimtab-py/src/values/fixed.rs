//! Decimals that fit 128 bits, which add as Python's do when those are not rounded.

use std::fmt;

/// `units` are of the last of `places` decimal places.
#[derive(Clone, Copy)]
pub struct Fixed {
    units: i128,
    places: u32,
}

impl Fixed {
    /// `None` if it is too long, is not plain digits, or is a zero whose sign would be lost.
    #[inline]
    pub fn parse(text: &str) -> Option<Fixed> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (mut units, mut places) = (0i128, None);
        if digits.len() > 38 {
            return None;
        }
        for (at, byte) in digits.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i128::from(byte - b'0'),
                b'.' if places.is_none() => places = Some((digits.len() - at - 1) as u32),
                _ => return None,
            }
        }
        let places = places.unwrap_or(0);
        match digits.len() < text.len() {
            true => (units != 0).then_some(Fixed { units: -units, places }),
            false => Some(Fixed { units, places }),
        }
    }

    #[inline]
    pub fn checked_add(self, more: Fixed) -> Option<Fixed> {
        let places = self.places.max(more.places);
        let units = |one: Fixed| match places - one.places {
            0 => Some(one.units),
            missing => one.units.checked_mul(10i128.pow(missing)),
        };
        Some(Fixed { units: units(self)?.checked_add(units(more)?)?, places })
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (units, one) = (self.units.unsigned_abs(), 10u128.pow(self.places));
        write!(out, "{}{}", if self.units < 0 { "-" } else { "" }, units / one)?;
        match self.places as usize {
            0 => Ok(()),
            places => write!(out, ".{:0places$}", units % one),
        }
    }
}
