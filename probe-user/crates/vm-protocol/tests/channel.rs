//! Both ends of a channel, over an ordinary file.

#![cfg(test)]

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::thread;

use kcompat_vm_protocol::{
    CHUNK_SIZE, Channel, ChannelError, Command, Reply, Request, SHARED_MEMORY_SIZE, Stream,
};

fn connect() -> (File, Channel<Request, Reply>, Channel<Reply, Request>) {
    let memory = tempfile::tempfile().unwrap();
    memory.set_len(SHARED_MEMORY_SIZE as u64).unwrap();
    let (host, guest) = (Channel::host(&memory), Channel::guest(&memory));
    (memory, host.unwrap(), guest.unwrap())
}

fn data(size: usize) -> Reply {
    Reply::Data(Stream::Stdout, (0..size).map(|i| (i % 251) as u8).collect())
}

#[test]
fn messages_arrive_whole_and_in_order_as_the_ring_wraps() {
    let (_, mut host, mut guest) = connect();
    let sizes = || (0..20).flat_map(|small| [small, CHUNK_SIZE - small]);
    let sender = thread::spawn(move || {
        for message in sizes().map(data) {
            while !guest.try_send(&message).unwrap() {
                thread::yield_now();
            }
        }
    });
    for size in sizes() {
        let received = loop {
            match host.try_receive().unwrap() {
                Some(message) => break message,
                None => thread::yield_now(),
            }
        };
        assert!(received == data(size), "{size}");
    }
    sender.join().unwrap();
    assert_eq!(host.try_receive(), Ok(None));
}

#[test]
fn a_doorbell_is_due_only_when_the_other_side_may_be_asleep() {
    let (_, mut host, mut guest) = connect();
    assert_eq!(guest.try_send(&Reply::Ready), Ok(true));
    assert!(guest.take_doorbell(), "the ring was empty");
    while guest.try_send(&data(CHUNK_SIZE)).unwrap() {}
    assert!(!guest.take_doorbell(), "the host has not caught up");

    assert_eq!(host.try_receive(), Ok(Some(Reply::Ready)));
    assert!(host.take_doorbell(), "the guest waits for room");
    while host.try_receive().unwrap().is_some() {}
    host.take_doorbell();
    assert_eq!(guest.try_send(&Reply::Done), Ok(true));
    assert_eq!(host.try_receive(), Ok(Some(Reply::Done)));
    assert!(!host.take_doorbell(), "the guest had room");
}

#[test]
fn a_new_mapping_carries_on_where_the_old_one_stopped() {
    let (memory, mut host, mut guest) = connect();
    let run = || Request::Run(Command::new("true").arg("a").env("b", "c"));
    assert_eq!(host.try_send(&Request::Kill), Ok(true));
    assert_eq!(Channel::host(&memory).unwrap().try_send(&run()), Ok(true));
    assert_eq!(guest.try_receive(), Ok(Some(Request::Kill)));
    assert_eq!(guest.try_receive(), Ok(Some(run())));
}

#[test]
fn an_oversized_message_is_refused() {
    let (_, mut host, mut guest) = connect();
    assert_eq!(
        guest.try_send(&data(2 * CHUNK_SIZE)),
        Err(ChannelError::TooLarge)
    );
    assert_eq!(host.try_receive(), Ok(None));
}

#[test]
fn a_corrupt_counter_size_or_payload_is_an_error() {
    for word in 0..4 {
        let (mut memory, mut host, mut guest) = connect();
        assert_eq!(host.try_send(&Request::Kill), Ok(true));
        memory.seek(SeekFrom::Start(8 * word)).unwrap();
        memory.write_all(&[0x7f; 8]).unwrap();
        assert_eq!(guest.try_receive(), Err(ChannelError::Corrupt), "{word}");
    }
}
