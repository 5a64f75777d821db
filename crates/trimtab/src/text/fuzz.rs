use bstr::ByteSlice;
use trimtab_formats::arrow_array::timezone::Tz;
use trimtab_formats::arrow_cast::parse::string_to_datetime;

use super::Columns;

/// Typed columns order lines as their values do, and their keys can be shown.
///
/// The input is a list of columns, and then lines.
pub fn columns(input: &[u8]) -> bool {
    let [list, lines @ ..] = &input.split_str("\n").collect::<Vec<_>>()[..] else { return false };
    let utc: Tz = "+00:00".parse().unwrap();
    for pair in lines.windows(2) {
        check_order("1:int", pair, |text| text.trim_ascii().parse::<i128>().ok());
        check_order("1:float", pair, |text| text.trim_ascii().parse::<f64>().ok());
        check_order("1:time", pair, |text| string_to_datetime(&utc, text.trim_ascii()).ok());
        check_order("1:text", pair, |text| Some(text.to_owned()));
    }
    let Ok(columns) = list.to_str_lossy().parse::<Columns>() else { return false };
    for columns in [columns.clone(), columns.escaped()] {
        let keys = lines.iter().filter_map(|line| key(&columns, line));
        keys.for_each(|key| assert!(!columns.show(&key).contains('\n')));
    }
    true
}

fn key(columns: &Columns, line: &[u8]) -> Option<Vec<u8>> {
    columns.encode(line, &mut Vec::new()).ok().map(Vec::from)
}

/// `value` may round, so values that are equal say nothing of their keys.
fn check_order<T: PartialOrd>(column: &str, pair: &[&[u8]], value: impl Fn(&str) -> Option<T>) {
    let value = |line: &[u8]| value(line.to_str().ok()?.split('\t').next()?);
    let order = value(pair[0]).zip(value(pair[1])).and_then(|(a, b)| a.partial_cmp(&b));
    let Some(order) = order.filter(|order| order.is_ne()) else { return };
    for (direction, expected) in [("asc", order), ("desc", order.reverse())] {
        // A later column must not overrule it.
        let columns = format!("{column}:{direction},1").parse().unwrap();
        if let Some((a, b)) = key(&columns, pair[0]).zip(key(&columns, pair[1])) {
            assert_eq!(a.cmp(&b), expected, "{column} {:?}", bstr::join(" | ", pair).as_bstr());
        }
    }
}
