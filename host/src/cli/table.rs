//! Aligned columns for a terminal.

use crate::base::text::printable;
use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::cli::output::BOLD;

const MAX_CELL_CHARS: usize = 600;

pub(crate) struct Cell {
    text: String,
    style: Style,
    right_aligned: bool,
}

impl Cell {
    pub fn styled(text: impl ToString, style: Style) -> Self {
        Self { text: printable(&text.to_string(), MAX_CELL_CHARS), style, right_aligned: false }
    }

    pub fn text(text: impl ToString) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn number(number: impl ToString) -> Self {
        Self { right_aligned: true, ..Self::text(number) }
    }
}

/// A heading is aligned as the cell below it is.
pub(crate) fn table(headings: &[&str], rows: Vec<Vec<Cell>>) -> String {
    let header = headings.iter().enumerate().map(|(column, heading)| Cell {
        right_aligned: rows.first().is_some_and(|row| row[column].right_aligned),
        ..Cell::styled(heading, BOLD)
    });
    let header: Vec<Cell> = header.collect();
    let rows = || [&header].into_iter().chain(&rows);
    let widest = |column: usize| rows().map(|row| row[column].text.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..headings.len()).map(widest).collect();
    let mut out = String::new();
    for row in rows() {
        let mut line = String::new();
        for (Cell { text, style, right_aligned }, width) in row.iter().zip(&widths) {
            let padding = " ".repeat(width - text.width());
            let (before, after) = if *right_aligned { (&*padding, "") } else { ("", &*padding) };
            let style = if text.is_empty() { Style::new() } else { *style };
            line += &format!("{before}{style}{text}{style:#}{after}  ");
        }
        out.extend([line.trim_end(), "\n"]);
    }
    out
}
