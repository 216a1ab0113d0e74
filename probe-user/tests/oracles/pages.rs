//! Tests the HTML pages in headless Chromium.

use std::{os::unix::fs::MetadataExt as _, process::Command};

use serde_json::{Value, json};

use crate::common::{Run, Sandbox, recording};

const HELPERS: &str = "
    const view = frames[0], page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
    const shown = (selector) => all(selector).filter((element) => element.checkVisibility());
    const type = (text) => { all('#filter')[0].value = text; all('#filter')[0].dispatchEvent(new view.Event('input')); };
    const fits = () => page.documentElement.scrollWidth <= page.documentElement.clientWidth;
    const light = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);";

/// Opens `html` in a frame of `width` pixels, and returns the result of the JavaScript `script`.
pub fn evaluate(html: &str, width: u32, script: &str) -> Value {
    evaluate_with_flags(html, width, &[], script)
}

fn evaluate_with_flags(html: &str, width: u32, flags: &[&str], script: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("page.html", html);
    let frame = format!(
        "<body><script>function test() {{ {HELPERS} {script} }}</script>
         <iframe src=page.html width={width} height=800 onload='document.title = encodeURIComponent(JSON.stringify(test()))'></iframe>"
    );
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium
        .args([
            "--disable-component-update",
            "--disable-sync",
            "--allow-file-access-from-files",
            "--dump-dom",
        ])
        .args(flags);
    chromium
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .arg(format!("--user-data-dir={}", sandbox.cache().display()));
    // Chromium refuses to start as root with its sandbox enabled.
    chromium.args((sandbox.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let dom = Run::of(chromium.arg(sandbox.write("frame.html", frame)))
        .assert_status(0)
        .stdout;
    let title = dom
        .split("<title>")
        .nth(1)
        .and_then(|rest| rest.split('<').next())
        .expect("the script ran");
    let mut parts = title.split('%');
    let start = parts.next().unwrap().to_owned();
    let decoded = parts.fold(start, |text, part| {
        format!(
            "{text}{}{}",
            char::from(u8::from_str_radix(&part[..2], 16).unwrap()),
            &part[2..]
        )
    });
    serde_json::from_str(&decoded).unwrap()
}

fn page(sandbox: &Sandbox, line: &str) -> String {
    let html = sandbox.kcompat(&format!("{line} --format html")).stdout;
    assert!(
        html.contains("default-src 'none'") && !html.contains(" src=") && !html.contains(" href=")
    );
    html
}

#[test]
fn layouts_are_side_by_side_and_changes_are_marked_by_more_than_colour() {
    let html = page(
        &Sandbox::new(),
        "show rdma_port_counter rdma_hw_stats -k 6.1 -k 6.18 -k 7.3",
    );
    let script = "
        const maps = all('.item:first-of-type .map').map((map) => map.getBoundingClientRect());
        const facts = [maps.length, maps[0].top == maps[1].top, shown('.hole').length > 0, /^\\W/.test(all('.changed')[0].textContent)];
        type('hstats');
        return [...facts, shown('.item').length, light(view.getComputedStyle(page.body).backgroundColor) > 0.9]";
    assert_eq!(
        evaluate(&html, 1200, script),
        json!([3, true, true, true, 1, true])
    );
    let script = "const style = view.getComputedStyle(page.body); return [fits(), light(style.backgroundColor) < 0.2, light(style.color) > 0.8]";
    assert_eq!(
        evaluate_with_flags(
            &html,
            360,
            &["--blink-settings=preferredColorScheme=0"],
            script
        ),
        json!([true, true, true])
    );
}

#[test]
fn a_cell_in_a_matrix_of_200_kernels_opens_its_finding() {
    let kernels: String = (0..200)
        .map(|index| format!(" -k node{index}={}", ["5.10", "6.1"][index % 2]))
        .collect();
    let html = page(
        &Sandbox::with_programs(),
        &format!("check probe.o {kernels}"),
    );
    let script = "
        const before = shown('.finding').length;
        all('.matrix .fail button')[0].click();
        const finding = shown('.finding')[0].textContent;
        type('on_switch');
        return [before, finding.includes('__state'), shown('.matrix .item').length, page.body.textContent.includes('node199'), fits()]";
    assert_eq!(
        evaluate(&html, 360, script),
        json!([0, true, 1, true, true])
    );
}

#[test]
fn the_kernels_names_stay_in_sight_in_a_long_matrix() {
    let (sandbox, _) = Sandbox::with_objects("bpfel");
    let html = page(&sandbox, "check . -k 5.10 -k 6.1");
    let script = "
        all('.matrix .item')[150].scrollIntoView({block: 'end'});
        const name = all('.matrix thead th').at(-1), box = name.getBoundingClientRect();
        const isOnTop = name.contains(page.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
        return [name.textContent, isOnTop, all('.matrix .item')[0].getBoundingClientRect().bottom < 0]";
    assert_eq!(
        evaluate(&html, 1200, script),
        json!(["debian-6.1.0-50-amd64", true, true])
    );
}

#[test]
fn the_filter_narrows_a_type_down_to_a_member_and_each_map_names_its_kernels() {
    let html = page(&Sandbox::new(), "show task_struct -k 5.10 -k 6.1");
    let script = "
        const before = shown('.map > div').length;
        type('real_parent');
        const rows = shown('.map > div').map((row) => row.textContent.includes('real_parent'));
        return [before > 200, rows, shown('.kernels').map((names) => names.textContent)]";
    assert_eq!(
        evaluate(&html, 1200, script),
        json!([
            true,
            [true, true],
            ["debian-5.10.0-32-amd64", "debian-6.1.0-50-amd64"]
        ])
    );
}

#[test]
fn a_whole_kernel_diff_can_be_filtered() {
    let html = page(&Sandbox::new(), "diff 6.18 7.3");
    let script = "
        const before = all('details').length;
        type('struct mutex first_waiter');
        const maps = shown('.map').filter((map) => shown('details')[0].contains(map));
        return [before > 1000, shown('details').length < 50, maps.length, fits()]";
    assert_eq!(evaluate(&html, 360, script), json!([true, true, 2, true]));
}

#[test]
fn a_report_plots_values_and_resets() {
    let sandbox = Sandbox::new();
    let line = |second: u64| {
        if second == 500 {
            recording::reset(second, "A")
        } else {
            recording::read(second, "A", second % 500)
        }
    };
    sandbox.write(
        "in",
        recording::recording("node", &(1..1000).map(line).collect::<Vec<_>>()),
    );
    let script = "const line = all('svg .line')[1]; return [all('svg').length, all('svg .reset').length, line.getBBox().height > 90, fits()]";
    assert_eq!(
        evaluate(&page(&sandbox, "report in"), 360, script),
        json!([2, 1, true, true])
    );
}

#[test]
fn the_filter_finds_a_reader_by_a_counter_that_its_row_leaves_out() {
    let sandbox = Sandbox::new();
    let reads = (1..).zip(["a", "b", "c", "zeta"]);
    let reads: Vec<_> = reads
        .map(|(at, name)| recording::read(at, name, 1))
        .collect();
    sandbox.write("in", recording::recording("node", &reads));
    let script = "
        const readers = () => shown('tr').filter((row) => row.textContent.includes('and 2 more')).length;
        type('zeta');
        const found = readers();
        type('omega');
        return [found, readers()]";
    assert_eq!(
        evaluate(&page(&sandbox, "report in"), 1200, script),
        json!([1, 0])
    );
}
