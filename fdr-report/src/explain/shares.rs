//! The rows of a table whose shares add up.

use crate::text::duration;

pub enum Row<'a, T> {
    Path(&'a T),
    /// Time that is on no listed path, with its label.
    Other(&'static str),
}

/// The time and share of each path with half a percent of `total_ns` or more, and of what they leave.
/// That is negative if other paths got faster.
pub fn rows<T>(
    paths: &[T],
    nanoseconds: fn(&T) -> u64,
    total_ns: u64,
    [overwritten_ns, recorder_ns]: [u64; 2],
) -> Vec<(String, String, Row<'_, T>)> {
    let total = i128::from(total_ns);
    let counts = |(time, _): &(i128, Row<'_, T>)| time.abs() * 200 >= total.max(1);
    let paths = paths
        .iter()
        .map(|path| (nanoseconds(path).into(), Row::Path(path)));
    let overwritten = (
        overwritten_ns.into(),
        Row::Other("(before the oldest record)"),
    );
    let recorder = (recorder_ns.into(), Row::Other("(the recorder)"));
    let mut rows = Vec::from_iter(paths.chain([recorder, overwritten]).filter(counts));
    let rest = total - rows.iter().map(|(time, _)| time).sum::<i128>();
    rows.extend(Some((rest, Row::Other("(the rest)"))).filter(counts));

    let shares = percentages(&Vec::from_iter(rows.iter().map(|(time, _)| *time)));
    let cells = rows.into_iter().zip(shares).map(|((time, row), share)| {
        let sign = if time < 0 { "-" } else { "" };
        let time = duration(u64::try_from(time.abs()).unwrap_or(u64::MAX));
        (format!("{sign}{time}"), format!("{share}%"), row)
    });
    cells.collect()
}

/// Each part as a percentage of their sum. Those with the largest remainders are rounded up.
fn percentages(parts: &[i128]) -> Vec<i128> {
    let sum = parts.iter().sum::<i128>().max(1);
    let mut shares = Vec::from_iter(parts.iter().map(|part| (part * 100).div_euclid(sum)));
    let mut order = Vec::from_iter(0..parts.len());
    order.sort_by_key(|&index| -(parts[index] * 100).rem_euclid(sum));
    let missing = 100 - shares.iter().sum::<i128>();
    for (_, index) in (0..missing).zip(order) {
        shares[index] += 1;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::percentages;

    #[test]
    fn they_add_up_to_100() {
        assert_eq!(percentages(&[1, 1, 1]), [34, 33, 33]);
        assert_eq!(percentages(&[1104, -104]), [110, -10]);
    }
}
