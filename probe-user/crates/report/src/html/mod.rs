//! Pages that are one file, load nothing, and keep names as text.

use std::fmt::Write as _;

use crate::text::escape_controls;

/// A page that is being written. Markup comes only from tags that are fixed in the code.
pub struct Html {
    written: String,
    open: Vec<&'static str>,
}

impl Html {
    pub fn new(title: &str, subtitle: &str) -> Self {
        let start = concat!(
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">",
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">",
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">",
            "<style>\n",
            include_str!("page.css"),
            "</style>",
        );
        let mut page = Self {
            written: start.to_owned(),
            open: Vec::new(),
        };
        page.element("title", "", title).written += "</head><body>\n";
        page.element("h1", "", title)
            .element("p", "faint", subtitle);
        page
    }

    /// A box that hides each element of the class `item` whose text lacks what is typed.
    pub fn filter(&mut self, hint: &str) {
        self.open("div", "bar").start(
            "input",
            &[
                ("id", "filter"),
                ("type", "search"),
                ("placeholder", hint),
                ("aria-label", hint),
            ],
        );
        self.open_with("output", &[("id", "shown")]).close().close();
    }

    /// A page is read apart from the log, so it says itself what it leaves out.
    pub fn problems(&mut self, errors: &[String]) {
        for error in errors {
            self.open("p", "card")
                .element("b", "fail", "✕ Could not be read: ")
                .text(error)
                .close();
        }
    }

    fn start(&mut self, tag: &'static str, attributes: &[(&'static str, &str)]) {
        let _ = write!(self.written, "<{tag}");
        for (name, value) in attributes.iter().filter(|(_, value)| !value.is_empty()) {
            let _ = write!(self.written, " {name}=\"");
            self.text(value).written.push('"');
        }
        self.written.push('>');
    }

    /// An attribute with an empty value is left out.
    pub fn open_with(
        &mut self,
        tag: &'static str,
        attributes: &[(&'static str, &str)],
    ) -> &mut Self {
        self.start(tag, attributes);
        self.open.push(tag);
        self
    }

    pub fn open(&mut self, tag: &'static str, class: &str) -> &mut Self {
        self.open_with(tag, &[("class", class)])
    }

    pub fn close(&mut self) -> &mut Self {
        if let Some(tag) = self.open.pop() {
            let end = if self.open.len() < 2 && !matches!(tag, "b" | "code") {
                "\n"
            } else {
                ""
            };
            let _ = write!(self.written, "</{tag}>{end}");
        }
        self
    }

    pub fn element(&mut self, tag: &'static str, class: &str, text: &str) -> &mut Self {
        self.open(tag, class).text(text).close()
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        for letter in escape_controls(text).chars() {
            match letter {
                '&' => self.written += "&amp;",
                '<' => self.written += "&lt;",
                '>' => self.written += "&gt;",
                '"' => self.written += "&quot;",
                _ => self.written.push(letter),
            }
        }
        self
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        self.open("ul", "");
        for item in items {
            self.element("li", "", &item);
        }
        self.close();
    }

    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        self.table_of("", header, rows);
    }

    /// A table whose rows have this class.
    pub fn table_of(
        &mut self,
        class: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        self.open("div", "scroll").open("table", "").open("tr", "");
        for title in header {
            self.element("th", "", title);
        }
        self.close();
        for row in rows {
            self.open("tr", class);
            for cell in &row {
                self.element("td", "", cell);
            }
            self.close();
        }
        self.close().close();
    }

    pub fn finish(mut self) -> String {
        while !self.open.is_empty() {
            self.close();
        }
        self.written
            + concat!(
                "<script>\n",
                include_str!("page.js"),
                "</script></body></html>\n"
            )
    }
}
