//! Taking one field out of a `multipart/form-data` body (RFC 7578) that is whole in memory.

use memchr::memmem;

/// `None` if the content type is not that of a form.
pub fn boundary(content_type: &str) -> Option<&str> {
    let (media_type, parameters) = content_type.split_once(';')?;
    parameter(parameters, "boundary").filter(|_| media_type.trim().eq_ignore_ascii_case("multipart/form-data"))
}

/// The contents of the first field with this name. An error says how the form is broken.
pub fn field<'a>(body: &'a [u8], boundary: &str, name: &str) -> Result<Option<&'a [u8]>, &'static str> {
    let delimiter = format!("\r\n--{boundary}");
    // The first delimiter needs no line break before it.
    let (_, mut rest) = split_once(body, &delimiter.as_bytes()[2..]).ok_or("its boundary is missing")?;
    while !rest.starts_with(b"--") {
        let (part, after) = split_once(rest, delimiter.as_bytes()).ok_or("it is cut short")?;
        let (headers, contents) = split_once(part, b"\r\n\r\n").unwrap_or((part, b""));
        if String::from_utf8_lossy(headers).lines().any(|header| field_name(header) == Some(name)) {
            return Ok(Some(contents));
        }
        rest = after;
    }
    Ok(None)
}

fn field_name(header: &str) -> Option<&str> {
    let (name, value) = header.split_once(':')?;
    parameter(value, "name").filter(|_| name.eq_ignore_ascii_case("content-disposition"))
}

/// The value of `wanted` in a list such as `name="file"; filename="a;b.json"`.
fn parameter<'a>(list: &'a str, wanted: &str) -> Option<&'a str> {
    let mut is_quoted = false;
    let parameters = list.split(|character| {
        is_quoted ^= character == '"';
        character == ';' && !is_quoted
    });
    let (_, value) =
        parameters.filter_map(|it| it.split_once('=')).find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}

fn split_once<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memmem::find(bytes, separator).map(|at| (&bytes[..at], &bytes[at + separator.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &[u8] = b"preamble\r\n--b\r\n\
        Content-Disposition: form-data; filename=\"x; name=file\"; name=\"other\"\r\n\r\nno\r\n--b \r\n\
        content-type: application/json\r\ncontent-disposition: form-data; name=file\r\n\r\n{\r\n\r\n--c}\r\n--b--\r\n";

    #[test]
    fn only_a_form_has_a_boundary() {
        assert_eq!(boundary("Multipart/Form-Data; charset=utf-8; boundary=\"a=b;c\""), Some("a=b;c"));
        assert_eq!(boundary("application/json; boundary=b"), None);
        assert_eq!(boundary("multipart/form-data"), None);
    }

    #[test]
    fn a_field_is_found_by_its_name_and_ends_at_the_next_delimiter() {
        assert_eq!(field(FORM, "b", "other"), Ok(Some(&b"no"[..])));
        assert_eq!(field(FORM, "b", "file"), Ok(Some(&b"{\r\n\r\n--c}"[..])));
        assert_eq!(field(FORM, "b", "absent"), Ok(None));
    }

    #[test]
    fn a_form_that_is_cut_short_yields_no_part_of_the_field() {
        let whole = FORM.len() - "--\r\n".len();
        assert!((0..whole).all(|length| field(&FORM[..length], "b", "file").is_err()));
    }
}
