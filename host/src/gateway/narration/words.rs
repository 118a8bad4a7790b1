//! Reduces a message or a reply to the words that are judged.

use std::sync::LazyLock;

use regex::Regex;

/// How much of each end of a message is searched for the user's own words.
const SEARCHED_BYTES: usize = 8192;

/// How much of the first and the last paragraph is judged. Pasted material lies between or beyond.
const JUDGED_BYTES: usize = 300;

/// What agents wrap around a message: blocks of context, fenced text, tags and timestamps.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    let context = "[a-z_-]*(?:system|reminder|context|environment|metadata)[a-z_-]*";
    let patterns = [
        &format!("(?s:<{context}>.*?</{context}>)"),
        r"(?m:^.*metadata.*:\s*)?(?s:```.*?```)",
        "</?[a-z_-]+>",
        r"\[[^\]\n]*[0-9]:[0-9]{2}[^\]\n]*\]",
        r"(?m:^\[[a-z_ -]+:.*\]$)",
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"`[^`]+`|[a-zа-я]+(?:'[a-z]+)?|[0-9]+|[一-鿿]+|\.[a-z0-9]+|[.。?,:;—">]"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Common words of the languages that can be written in Russian letters alone.
static NOT_RUSSIAN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:зараз|добре|гаразд|вже|що|хвилин\w+|сега|ще|веднага|одмах)\b")
        .expect("the pattern is valid")
});

/// The part of a message that the user most likely typed. The work is bounded, whatever its size.
pub(crate) fn own_words(message: &str) -> String {
    let message = ends(message, SEARCHED_BYTES).replace('\r', "");
    let message = WRAPPING.replace_all(&message, "\n\n");
    let mut paragraphs = message.split("\n\n").map(str::trim).filter(|text| !text.is_empty());
    let outer: Vec<_> = paragraphs.next().into_iter().chain(paragraphs.last()).collect();
    ends(&outer.join("\n"), JUDGED_BYTES)
}

fn ends(text: &str, bytes: usize) -> String {
    if text.len() <= 2 * bytes {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(bytes), text.ceil_char_boundary(text.len() - bytes));
    format!("{}\n\n{}", &text[..head], &text[tail..])
}

/// Whether the text is plainly not English, Chinese or Russian. A borrowed name does not make it so.
pub(crate) fn is_foreign(text: &str) -> bool {
    let letters = || text.chars().filter(|letter| letter.is_alphabetic());
    let is_known = |letter: char| {
        letter.is_ascii() || is_chinese(letter) || matches!(letter, 'А'..='я' | 'ё' | 'Ё')
    };
    letters().filter(|&letter| !is_known(letter)).count() * 25 > letters().count()
        || NOT_RUSSIAN.is_match(text)
}

fn is_chinese(letter: char) -> bool {
    ('一'..='鿿').contains(&letter)
}

/// Lower-case words and plain punctuation with a space around each, as in ` . on it , one sec . `.
/// The first mark is a full stop, so that every sentence follows one.
pub(crate) struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        let text: String = text.to_lowercase().chars().map(plain).collect();
        let mut words = String::from(" . ");
        for token in TOKEN.find_iter(&text).map(|token| token.as_str()).chain(["."]) {
            let word = match token.as_bytes() {
                [b'`', ..] => "code",
                [b'0'..=b'9', ..] => "0",
                // The end of a file name or a decimal number.
                [b'.', _, ..] => continue,
                _ if token == "。" => ".",
                _ => token,
            };
            if word != "." || !(words.ends_with(". ") || words.ends_with("? ")) {
                words.extend([word, " "]);
            }
        }
        Self(words)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn last_sentence(&self) -> Self {
        let before = self.0[..self.0.len() - 2].rfind(['.', '?']).unwrap_or(1);
        Self(format!(" .{}", &self.0[before + 1..]))
    }

    /// Chinese has no spaces, so each of its characters counts as a word.
    pub fn split(&self) -> Vec<&str> {
        self.0.split(' ').flat_map(|word| word.split_inclusive(is_chinese)).collect()
    }
}

fn plain(letter: char) -> char {
    match letter {
        '’' => '\'',
        'ё' => 'е',
        '…' | '!' | '！' | '\n' => '。',
        '？' => '?',
        '，' | '、' => ',',
        '：' => ':',
        '；' => ';',
        '–' => '—',
        '“' | '”' | '«' | '»' | '「' | '」' => '"',
        other => other,
    }
}
