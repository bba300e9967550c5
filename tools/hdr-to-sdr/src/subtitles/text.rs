//! The forms that the text of a cue takes. Markup is the go-between: Pango's tags and escapes.

use crate::elements::media_type;

/// White text with a black outline, at the size that FFmpeg gives it.
pub const ASS_HEADER: &str = "\
[Script Info]
ScriptType: v4.00+
PlayResX: 384
PlayResY: 288
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, OutlineColour, BorderStyle, Outline, Alignment, \
MarginL, MarginR, MarginV, ScaleX, ScaleY
Style: Default,sans-serif,16,&H00FFFFFF,&H00000000,1,1,2,10,10,10,100,100

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
";
const ESCAPES: [(&str, &str); 6] = [
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&apos;", "'"),
    ("&#39;", "'"),
    ("&amp;", "&"),
];

pub fn is_styled(caps: &gst::Caps) -> bool {
    matches!(media_type(caps), "application/x-ass" | "application/x-ssa")
}

/// A cue of any kind of text. `codec` is the container's name for it.
pub fn markup(data: &[u8], caps: &gst::Caps, codec: &str) -> String {
    let text = String::from_utf8_lossy(data);
    let text = text.trim_end_matches('\0');
    if is_styled(caps) {
        // The words follow eight other fields. A drawing has none.
        let words = text
            .splitn(9, ',')
            .last()
            .filter(|text| !text.contains("\\p1"));
        let words = strip(words.unwrap_or_default(), '{', '}').replace("\\N", "\n");
        glib::markup_escape_text(&words.replace("\\n", " ").replace("\\h", " ")).into()
    } else if caps.iter().any(|caps| caps.get("format") == Ok("utf8")) {
        glib::markup_escape_text(text).into()
    } else if codec.starts_with("D_WEBVTT") {
        // WebM puts a cue's name and its settings first.
        text.splitn(3, '\n').last().unwrap_or(text).into()
    } else {
        text.into()
    }
}

/// SubRip has the same tags, but no escapes.
pub fn subrip(markup: &str) -> String {
    let unescape = |text: String, (escape, plain): &(&str, &str)| text.replace(escape, plain);
    ESCAPES.iter().fold(markup.into(), unescape)
}

pub fn plain(markup: &str) -> String {
    subrip(&strip(markup, '<', '>'))
}

/// An event in the style of [`ASS_HEADER`].
pub fn ass_event(markup: &str) -> String {
    let mut text = markup.trim().replace("\r", "").replace('\n', "\\N");
    for tag in ['i', 'b', 'u'] {
        text = text.replace(&format!("<{tag}>"), &format!("{{\\{tag}1}}"));
        text = text.replace(&format!("</{tag}>"), &format!("{{\\{tag}0}}"));
    }
    format!("0,0,Default,,0,0,0,,{}", plain(&text))
}

/// Takes out each tag from `open` to `close`. An `open` that starts none, as in "a < b", stays.
fn strip(text: &str, open: char, close: char) -> String {
    let mut pieces = text.split(open);
    let mut kept = String::from_iter(pieces.next());
    for piece in pieces {
        match piece.split_once(close).filter(|_| !piece.starts_with(' ')) {
            Some((_, after)) => kept.push_str(after),
            None => kept.extend([open].into_iter().chain(piece.chars())),
        }
    }
    kept
}
