//! Aligned tables for people.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::text::Printable;

/// A column's title, and the side that its cells keep to.
#[derive(Clone, Copy)]
pub enum Column {
    /// For words.
    Left(&'static str),
    /// For numbers.
    Right(&'static str),
}

/// Rows of `N` cells, under a row of titles.
pub struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A table with nothing but its titles.
    pub fn new(columns: [Column; N]) -> Self {
        let titles = columns.map(|(Column::Left(title) | Column::Right(title))| title.to_owned());
        Self {
            columns,
            rows: vec![titles],
        }
    }

    /// Adds a row. Its cells may hold any text from a log.
    pub fn push(&mut self, cells: [String; N]) {
        self.rows
            .push(cells.map(|cell| Printable(cell.as_bytes()).to_string()));
    }

    /// The columns, and the rows under their titles.
    pub fn contents(&self) -> (&[Column; N], &[[String; N]]) {
        (&self.columns, &self.rows[1..])
    }

    /// Writes the table, without the columns in which every cell is empty.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let cells = |column: usize| self.rows.iter().map(move |row| &row[column]);
        let shown: Vec<(usize, usize)> = (0..N)
            .filter(|&column| cells(column).skip(1).any(|cell| !cell.is_empty()))
            .map(|column| {
                (
                    column,
                    cells(column).map(|cell| cell.width()).fold(0, usize::max),
                )
            })
            .collect();
        if shown.is_empty() {
            return Ok(());
        }
        for row in &self.rows {
            let mut line = String::new();
            for &(column, width) in &shown {
                let cell = row[column].as_str();
                let padding = " ".repeat(width - cell.width());
                line.extend(match self.columns[column] {
                    Column::Left(_) => [cell, &padding, "  "],
                    Column::Right(_) => [&padding, cell, "  "],
                });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Column::{Left, Right};
    use super::*;

    #[test]
    fn wide_and_control_characters_keep_the_columns_straight() {
        let mut table = Table::new([Left("name"), Left("unused"), Right("n")]);
        table.push(["日本語", "", "1"].map(String::from));
        table.push(["a\n", "", "100"].map(String::from));
        let mut out = Vec::new();
        table.write(&mut out).unwrap();
        let wanted = "name      n\n日本語    1\na\\n     100\n";
        assert_eq!(String::from_utf8(out).unwrap(), wanted);
    }
}
