//! Follows the file that a copy writes its output to.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gputools_core::text::shortened;
use regex_lite::Regex;

use crate::trace::Printed;

const LONGEST_LINE: usize = 1 << 16;
/// A copy that prints without pause must not hold up the readings.
const MOST_AT_ONCE: u64 = 1 << 18;
const KEPT_LINES: usize = 8;

pub struct Follower<'a> {
    file: File,
    regex: Option<&'a Regex>,
    /// The line that has not ended yet.
    line: Vec<u8>,
    last_lines: VecDeque<String>,
    /// Something that the regex captured, and that is no number.
    pub misprint: Option<String>,
}

/// The word at the start of `text`, if it is as short as a unit such as `ms` or `k`.
fn unit(text: &str) -> &str {
    let text = text.strip_prefix(' ').unwrap_or(text);
    let word = text.split(|c: char| !c.is_alphabetic()).next();
    word.filter(|word| word.len() <= 3).unwrap_or_default()
}

impl<'a> Follower<'a> {
    /// Makes the file. Also gives it open for appending, so that the copy's standard output and error do not overwrite each other.
    pub fn create(path: &Path, regex: Option<&'a Regex>) -> io::Result<(Self, File)> {
        File::create(path)?;
        let follower = Self {
            file: File::open(path)?,
            regex,
            line: Vec::new(),
            last_lines: VecDeque::new(),
            misprint: None,
        };
        Ok((follower, File::options().append(true).open(path)?))
    }

    /// Adds the numbers in the new lines to `printed`, and tells whether there was anything new.
    pub fn follow(&mut self, step: usize, printed: &mut Vec<Printed>) -> bool {
        let mut bytes = Vec::new();
        drop((&self.file).take(MOST_AT_ONCE).read_to_end(&mut bytes));
        for &byte in &bytes {
            match byte {
                // A progress bar is drawn anew after a carriage return.
                b'\n' | b'\r' => self.end_line(step, printed),
                _ if self.line.len() < LONGEST_LINE => self.line.push(byte),
                _ => {}
            }
        }
        !bytes.is_empty()
    }

    /// Reads the rest, once the copy has ended.
    pub fn finish(&mut self, step: usize, printed: &mut Vec<Printed>) {
        while self.follow(step, printed) {}
        self.end_line(step, printed);
    }

    fn end_line(&mut self, step: usize, printed: &mut Vec<Printed>) {
        let line = String::from_utf8_lossy(&self.line).into_owned();
        self.line.clear();
        let captures = self
            .regex
            .iter()
            .flat_map(|regex| regex.captures_iter(&line));
        for text in captures.filter_map(|groups| groups.iter().skip(1).flatten().next()) {
            // A number may end a sentence.
            match text.as_str().trim().trim_end_matches('.').parse::<f64>() {
                Ok(value) if value.is_finite() && value >= 0.0 => printed.push(Printed {
                    unit: unit(line.get(text.end()..).unwrap_or_default()).into(),
                    step,
                    value,
                }),
                _ => self.misprint = Some(shortened(text.as_str(), 40)),
            }
        }
        if !line.trim().is_empty() {
            self.last_lines.truncate(KEPT_LINES - 1);
            self.last_lines.push_front(line);
        }
    }

    pub fn last_lines(&self) -> Vec<String> {
        let oldest_first = self.last_lines.iter().rev();
        oldest_first.map(|line| shortened(line, 300)).collect()
    }
}
