//! Limits how long a server may be silent. ureq's own timeouts are for whole phases of a request,
//! and no such limit suits both a slow line and a dead one.

use std::time::Duration;

use ureq::{
    Error,
    unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport},
};

/// The last connector of a chain.
#[derive(Debug)]
pub struct StallLimit(pub Duration);

#[derive(Debug)]
pub struct Limited<T> {
    inner: T,
    limit: Duration,
}

impl<T: Transport> Connector<T> for StallLimit {
    type Out = Limited<T>;

    fn connect(
        &self,
        _: &ConnectionDetails<'_>,
        chained: Option<T>,
    ) -> Result<Option<Self::Out>, Error> {
        let limit = self.0;
        Ok(chained.map(|inner| Limited { inner, limit }))
    }
}

impl<T> Limited<T> {
    fn cap(&self, timeout: NextTimeout) -> NextTimeout {
        NextTimeout {
            after: timeout.after.min(self.limit.into()),
            ..timeout
        }
    }
}

impl<T: Transport> Transport for Limited<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.inner.transmit_output(amount, self.cap(timeout))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(self.cap(timeout))
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
