//! Wall times as an SVG bar chart, with one scale for each workload.

use crate::report::Row;

const WIDTH: usize = 640;
const LINE: usize = 22;
const BAR_START: f64 = 100.0;
const LONGEST_BAR: f64 = 440.0;

pub fn draw(rows: &[Row]) -> String {
    let mut shapes = String::new();
    let mut y = LINE;
    for group in rows.chunk_by(|a, b| a.workload == b.workload) {
        let title = format!(
            "{}: wall time for {} objects",
            group[0].workload, group[0].objects
        );
        shapes += &format!("<text x='12' y='{y}' font-weight='bold'>{title}</text>\n");
        let longest = group.iter().map(seconds).fold(0.0, f64::max);
        for row in group {
            y += LINE;
            shapes += &bar(row, y, seconds(row) / longest * LONGEST_BAR);
        }
        y += LINE * 3 / 2;
    }
    let height = y - LINE / 2;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='13' fill='#222'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n"
    )
}

fn seconds(row: &Row) -> f64 {
    let limit = row.stopped_after.map(|limit| limit.as_secs_f64());
    limit.or(row.seconds()).unwrap_or_default()
}

fn bar(row: &Row, y: usize, length: f64) -> String {
    let colour = if row.contender == "pilotlight" {
        "#d9600b"
    } else {
        "#9aa4ad"
    };
    let over = if row.stopped_after.is_some() {
        "over "
    } else {
        ""
    };
    let (name, top, end, seconds) = (
        row.contender,
        y - 12,
        BAR_START + length + 6.0,
        seconds(row),
    );
    format!(
        "<text x='24' y='{y}'>{name}</text>\n\
         <rect x='{BAR_START}' y='{top}' width='{length:.1}' height='15' fill='{colour}'/>\n\
         <text x='{end:.1}' y='{y}'>{over}{seconds:.1} s</text>\n"
    )
}
