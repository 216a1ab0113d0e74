//! Runs other programs with a time limit.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// The time limit for a query, or for a tool that works on local files.
pub(crate) const SHORT: Duration = Duration::from_secs(5 * 60);
/// The time limit for a download or a build.
pub(crate) const LONG: Duration = Duration::from_secs(30 * 60);

/// The number of lines from the end of a log that an error shows.
const TAIL_LINES: usize = 60;

/// A child process that is killed on drop.
struct Running(Child);

impl Running {
    fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.get_program().to_owned();
        let child = command.spawn();
        child
            .map(Self)
            .with_context(|| format!("cannot start {}; is it installed?", program.display()))
    }

    /// Waits for the child. Returns `None` on a timeout.
    fn wait(mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.0.try_wait()?;
            if status.is_some() || start.elapsed() > limit {
                return Ok(status);
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only for a child that is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Ways to run a command that must succeed.
pub(crate) trait Run {
    /// Runs the command with inherited stdout and stderr.
    fn run(&mut self, limit: Duration) -> Result<()>;

    /// Runs the command and returns its stdout. An error includes the end of its output.
    fn capture(&mut self, limit: Duration) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self, limit: Duration) -> Result<()> {
        let Some(status) = Running::spawn(self)?.wait(limit)? else {
            bail!("`{}` did not finish in {limit:?}", describe(self));
        };
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(())
    }

    fn capture(&mut self, limit: Duration) -> Result<String> {
        // Files, not pipes: a surviving grandchild would hold a pipe open past the time limit.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let result = self
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .run(limit);
        let stdout = read_back(stdout)?;
        match result {
            Ok(()) => Ok(stdout),
            Err(error) => bail!("{error:#}\n{}", tail(&(stdout + &read_back(stderr)?))),
        }
    }
}

fn read_back(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    shell_line(words.map(|word| word.to_string_lossy()))
}

/// Joins words into a line that a shell splits into the same words.
pub(crate) fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c);
    let quote = |word: &str| {
        if !word.is_empty() && word.chars().all(is_plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    let words: Vec<_> = words.into_iter().map(|word| quote(word.as_ref())).collect();
    words.join(" ")
}

/// Returns the end of a log, indented for an error message.
pub(crate) fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().map(|line| format!("  {line}")).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Result<String> {
        Command::new("sh").args(["-c", script]).capture(limit)
    }

    #[test]
    fn an_error_includes_the_status_and_stderr() {
        let error = shell("echo no such | tr a-z A-Z >&2; exit 3", SHORT).unwrap_err();
        assert!(error.to_string().contains("exit status: 3"), "{error}");
        assert!(error.to_string().contains("NO SUCH"), "{error}");
    }

    #[test]
    fn a_program_is_killed_at_the_time_limit() {
        let start = Instant::now();
        let error = shell("exec sleep 60", Duration::from_millis(50)).unwrap_err();
        assert!(error.to_string().contains("did not finish"), "{error}");
        assert!(start.elapsed() < Duration::from_secs(30));
    }

    #[test]
    fn shell_line_quotes_special_characters() {
        let line = shell_line(["printf", "%s|", "a b", "", "it's", "$HOME", "*"]);
        assert_eq!(shell(&line, SHORT).unwrap(), "a b||it's|$HOME|*|");
    }
}
