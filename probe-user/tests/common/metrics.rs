//! Reads metrics in Prometheus's text format.

pub struct Scrape(pub String);

impl Scrape {
    /// Returns the value of each series of the metric `name` that has all of `labels`, which are
    /// written as `device=mlx5_0 port=1`.
    pub fn values(&self, name: &str, labels: &str) -> Vec<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (metric, own) = series.split_once('{').unwrap_or((series, ""));
            let has = |label: &str| {
                format!(",{own}").contains(&format!(",{}\"", label.replacen('=', "=\"", 1)))
            };
            (metric == name && labels.split_whitespace().all(has)).then(|| value.parse().unwrap())
        };
        self.0.lines().filter_map(value).collect()
    }
}
