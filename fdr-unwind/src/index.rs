//! Makes the `.eh_frame_hdr` that a static executable may lack.

/// The start of the `.eh_frame_hdr` that linkers write: version 1, and numbers of four bytes.
pub const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The index of the `.eh_frame` in `tables`, for the place that is `distance` bytes after their start.
/// It is no longer than they are, plus 12 bytes. Unlike the rest of this crate, it allocates.
pub fn build_index(tables: &[u8], distance: usize) -> Vec<u8> {
    let from_index = |offset: usize| offset.wrapping_sub(distance) as i32;
    let (mut rows, mut offset) = (Vec::new(), 0);
    while let Some(&[length, common, start, ..]) = tables.get(offset..).map(|it| it.as_chunks().0)
        && let length @ 8.. = u32::from_ne_bytes(length)
    {
        // Compilers give a function's start in four bytes, as its distance from those.
        if common != [0; 4] {
            let start = from_index(offset + 8).wrapping_add(i32::from_ne_bytes(start));
            rows.push([start, from_index(offset)]);
        }
        offset = offset.saturating_add(length as usize).saturating_add(4);
    }
    rows.sort_unstable();
    let head = [from_index(0).wrapping_sub(4), rows.len() as i32];
    let numbers = head.into_iter().chain(rows.into_iter().flatten());
    (USUAL_INDEX
        .into_iter()
        .chain(numbers.flat_map(i32::to_ne_bytes)))
    .collect()
}
