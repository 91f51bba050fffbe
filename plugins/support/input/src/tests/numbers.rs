use crate::number::Mark;
use crate::{Number, Unit};

fn micros(text: &str) -> Option<u64> {
    Number::parse(text)?.nanos(Unit::Micros)
}

#[test]
fn epoch_microseconds_keep_every_nanosecond() {
    assert_eq!(micros("1764246877073569.641\t"), Some(1_764_246_877_073_569_641));
    assert_eq!(micros("1764246877073569.64100000"), Some(1_764_246_877_073_569_641));
}

#[test]
fn every_spelling_gives_the_same_time() {
    for text in
        ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u{a0}234,5", "1'234.5", "1.2345e3", "1,2345E+03", "+1234.50"]
    {
        assert_eq!(micros(text), Some(1_234_500), "{text}");
    }
}

#[test]
fn times_round_to_the_nearest_nanosecond() {
    assert_eq!(micros("231290.09999999995"), Some(231_290_100));
    assert_eq!(micros("0.0004"), Some(0));
    assert_eq!(micros("1e-300"), Some(0));
}

#[test]
fn negative_huge_and_malformed_times_are_refused() {
    for text in ["-1", "1e16", "1e400", "NaN", "inf", "N/A", "", ".", "1.2.3", "12 34", "1e", "0x10", "1764.246.877"] {
        assert_eq!(micros(text), None, "{text}");
    }
}

#[test]
fn whole_numbers_may_have_a_point_but_no_fraction() {
    let whole = |text| Number::parse(text).unwrap().to_i64();
    assert_eq!([whole("12.0"), whole("-1"), whole("1.2e3"), whole("12.5")], [Some(12), Some(-1), Some(1200), None]);
    assert_eq!(Number::parse("18446744073709551615").unwrap().to_u64(), Some(u64::MAX));
}

#[test]
fn floats_equal_those_of_the_standard_parser() {
    for text in ["0.1", "0.927", "231290.09999999995", "1e22", "-3.5e-7", "123456789012345678"] {
        assert_eq!(Number::parse(text).unwrap().to_f64(), text.parse::<f64>().unwrap(), "{text}");
    }
}

#[test]
fn the_quick_parsers_agree_with_the_general_one() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let byte = |_| if random.usize(..30) == 0 { random.u8(..) } else { b"0123456789.."[random.usize(..12)] };
        let bytes: [u8; 8] = std::array::from_fn(byte);
        let text = &bytes[..random.usize(..=8)];
        let plain = format!("{:?}", Number::parse_plain(text));
        assert_eq!(format!("{:?}", Number::parse_short(bytes, text.len())), plain, "{text:?}");
        if plain != "None" {
            let text = str::from_utf8(text).unwrap();
            // The space keeps it off the quick path.
            let general = Number::parse_with(&format!("{text} "), Mark::Point);
            assert_eq!(format!("{:?}", Number::parse_with(text, Mark::Point)), format!("{general:?}"));
            assert_eq!(format!("{:?}", general.map(|(number, _)| number)), plain, "{text:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 20_000);
}
