//! How much reasoning a message calls for, from the words in it.

/// A request is at the start or the end of a long message; between them is what was pasted.
const END_BYTES: usize = 2048;

/// Each signal counts once. English cues are whole words, or stems that end in `*`.
struct Signal {
    points: i32,
    cues: &'static str,
}

const STEPS: Signal = Signal {
    points: 3,
    cues: "step by step|steps|multi step|and then|after that|afterwards|first * then|plan|planning|\
           roadmap|end to end|migrat*|debug*|root cause|investigat*|diagnos*|\
           步骤|步驟|一步一步|一步步|逐步|分步|多步|然后|然後|接着|先 * 再|计划|計劃|规划|規劃|\
           迁移|遷移|排查|调试|根本原因|根因",
};

const OTHERS: [Signal; 8] = [
    // Ambiguity.
    Signal {
        points: 2,
        cues: "ambigu*|unclear|not sure|unsure|uncertain*|trade off*|tradeoff*|pros and cons|\
               it depends|should we|should i|which is better|compare|weigh|alternatives|nuanc*|\
               intermittent*|不确定|不確定|不清楚|不明确|模糊|歧义|权衡|權衡|取舍|取捨|利弊|优缺点|\
               哪个更好|对比|偶发",
    },
    // Design.
    Signal {
        points: 2,
        cues: "design*|redesign*|architect*|refactor*|scalab*|distributed|schema|data model|\
               protocol|设计|設計|架构|架構|重构|重構|可扩展|分布式|数据模型|方案",
    },
    // Logic.
    Signal {
        points: 2,
        cues: "prove|proof*|derive|theorem|invariant*|algorithm*|complexity|probabilit*|logic*|\
               equation*|induction|correctness|race condition*|deadlock*|concurren*|\
               证明|證明|推导|推導|定理|算法|复杂度|複雜度|概率|逻辑|邏輯|方程|正确性|竞态|死锁|并发",
    },
    // Novelty.
    Signal {
        points: 1,
        cues: "novel|from scratch|never been|never seen|no precedent|unprecedented|invent|\
               new approach|new kind|全新|从零|從零|从头|没有先例|前所未有|新方法|创新|創新",
    },
    // Stakes.
    Signal {
        points: 1,
        cues: "production|critical|high stakes|irreversible|security|data loss|downtime|outage*|\
               payment*|financial|legal|medical|生产|生產|线上|線上|关键|關鍵|不可逆|安全|数据丢失|\
               停机|故障|支付|资金|法律|医疗|高风险",
    },
    // A routine task.
    Signal {
        points: -2,
        cues: "rename|reformat|typo*|translate|remind me|as usual|routine|bump the version|\
               重命名|改名|格式化|错别字|錯別字|翻译|翻譯|提醒我|照常|例行",
    },
    // One clear answer.
    Signal {
        points: -2,
        cues: "yes or no|true or false|one word|how many|how much is|convert|\
               是不是|是或否|对不对|一个词|等于多少|有几个|换算",
    },
    // A simple look-up.
    Signal {
        points: -3,
        cues: "look up|what time|what day|weather|capital of|definition of|who is|who wrote|\
               where is|when was|stand for|查一下|查查|几点|幾點|天气|天氣|首都|是谁|是誰|在哪里|什么意思",
    },
];

/// After one of these, 查 ends a word for checking or investigating, and starts no look-up.
const BEFORE_CHECK: [char; 7] = ['检', '檢', '排', '调', '調', '审', '審'];

pub fn of(message: &str) -> i32 {
    let head = &message[..message.floor_char_boundary(END_BYTES)];
    let tail_start = message.floor_char_boundary(message.len().saturating_sub(END_BYTES));
    let text = [head, &message[tail_start.max(head.len())..]].join(" ");
    let words = words(&text);
    let is_given = |signal: &&Signal| signal.cues.split('|').any(|cue| holds(&words, cue));
    let has_steps = is_given(&&STEPS) || text.lines().filter(|line| is_numbered(line)).count() >= 3;
    let others: i32 = OTHERS.iter().filter(is_given).map(|signal| signal.points).sum();
    others + if has_steps { STEPS.points } else { 0 }
}

/// Lower case, with one space for each run of punctuation and blanks.
fn words(text: &str) -> String {
    let parts = text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ").to_ascii_lowercase()
}

/// A lone `*` in a cue stands for any words between two others.
fn holds(words: &str, cue: &str) -> bool {
    cue.split(" * ").try_fold(words, after).is_some()
}

/// What follows the first `cue`. Chinese has no spaces, so its cues match almost anywhere.
fn after<'a>(words: &'a str, cue: &str) -> Option<&'a str> {
    let stem = cue.trim_end_matches('*');
    let is_letter = |at: usize| words.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    let stands_alone = |(start, _): &(usize, &str)| {
        let runs_on = stem == cue && is_letter(start + stem.len());
        if cue.is_ascii() {
            !(runs_on || is_letter(start.wrapping_sub(1)))
        } else {
            !(cue.starts_with('查') && words[..*start].ends_with(BEFORE_CHECK))
        }
    };
    let (start, _) = words.match_indices(stem).find(stands_alone)?;
    Some(&words[start + stem.len()..])
}

fn is_numbered(line: &str) -> bool {
    let line = line.trim_start();
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < line.len() && [". ", ") ", "、"].iter().any(|mark| rest.starts_with(mark))
}

#[cfg(test)]
mod tests {
    use super::of;

    #[test]
    fn each_signal_has_its_points_in_both_languages() {
        for (points, english, chinese) in [
            (3, "First back it up, then move it", "先备份，再移动"),
            (2, "I'm NOT SURE about this", "我不确定"),
            (2, "Refactoring time", "帮我重构"),
            (2, "Prove it", "请证明"),
            (1, "from scratch", "从零开始"),
            (1, "this is in production", "这是线上环境"),
            (-2, "fix the typo", "改错别字"),
            (-2, "yes or no?", "对不对？"),
            (-3, "look up her number", "查一下她的电话"),
            (0, "improve the planet, approve it", "你好"),
        ] {
            assert_eq!((of(english), of(chinese)), (points, points), "{english}");
        }
    }

    #[test]
    fn a_signal_counts_once_and_a_numbered_list_is_steps() {
        assert_eq!(of("design the schema and the architecture"), 2);
        assert_eq!(of("1. a\n2. b\n3. c"), 3);
        assert_eq!(of("1.5 a\n2.5 b\n3.5 c"), 0);
    }

    #[test]
    fn checking_is_no_look_up() {
        for verb in ["检查", "檢查", "调查", "調查", "审查", "審查"] {
            assert_eq!(of(&format!("{verb}一下")), 0, "{verb}");
        }
        assert_eq!(of("排查一下"), 3);
        assert_eq!(of("检查一下，查一下电话"), -3);
    }

    #[test]
    fn only_the_ends_of_a_long_message_are_read() {
        let pasted = "日志 ".repeat(2000);
        assert_eq!(of(&format!("design {pasted} production {pasted} prove")), 4);
    }
}
