//! Under loom's model of weak memory: whoever sees that something is published sees all of it.

use fdr_format::extension::ThreadState;
use loom::thread;

use super::flags::{self, Flags, FunctionFlags};
use super::{
    BufferCopy, Geometry, Labels, Module, OpenCall, Record, Ring, Stack, StateChange, Word, Writer,
};
use crate::os::{Identity, ThreadName};
use crate::settings::List;
use crate::snapshot::loom_tests::model;

fn words(count: usize) -> &'static [Word] {
    Vec::leak((0..count).map(|_| Word::new(0)).collect())
}

/// It has one slot for a thread, two buffers of four records, and three places for changes of state.
fn ring() -> Ring<'static> {
    let geometry = Geometry {
        phase_items: 0,
        off_cpu_words: 6,
        symbol_words: 0,
        flagged_ids: 0,
        buffers: 2,
        buffer_words: 20,
        threads: 1,
        name_words: 32,
        wait_words: 0,
        sample_words: 16,
    };
    Ring::create(words(geometry.words()), &geometry).unwrap()
}

/// Runs `read` on another thread while this one runs `write`.
fn race(read: impl FnOnce() + Send + 'static, write: impl FnOnce()) {
    let reader = thread::Builder::new().stack_size(1 << 16).spawn(read);
    write();
    reader.unwrap().join().unwrap();
}

fn identity(tid: u32) -> Identity {
    Identity {
        pid: 1,
        tid,
        namespace: tid.into(),
    }
}

#[test]
fn loom_a_name_is_whole_or_absent() {
    model(2, || {
        let ring = ring();
        let read = move || {
            for found in ring.names() {
                let [name, _] = found.texts().unwrap();
                assert_eq!((found.id, &name[..]), (7, &b"parse"[..]));
            }
        };
        race(read, || ring.add_name(7, "parse", "", 0));
    });
}

#[test]
fn loom_rivals_agree_on_a_module_and_on_a_label() {
    model(2, || {
        let ring = ring();
        let module = Module {
            functions: 3,
            is_executable: true,
            ..Module::default()
        };
        let register = move || assert_eq!(ring.register_module(&module).unwrap().first_id(), 1);
        race(register, register);
    });
    model(2, || {
        let ring = ring();
        let label = move || assert_eq!(ring.label(Labels::Classes, &[b"cache"]), Some(1));
        race(label, label);
    });
}

#[test]
fn loom_a_reused_slot_is_never_half_of_each_thread() {
    model(1, || {
        let ring = ring();
        let claim = |tid| ring.claim_slot(identity(tid), &ThreadName::default());
        let first = claim(1).unwrap();
        first.count_dropped(5);
        first.end();
        let read = move || {
            let retired = ring.retired_losses().dropped;
            for thread in ring.threads() {
                let tid = u64::from(thread.owner.tid);
                assert_eq!((thread.owner.incarnation, thread.namespace), (tid, tid));
                assert!(retired + thread.potential_losses.dropped <= 5);
            }
        };
        race(read, || assert!(claim(2).is_some()));
    });
}

#[test]
fn loom_a_stream_copies_all_of_a_released_buffer() {
    struct NoCalls;

    impl Stack for NoCalls {
        fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall> {
            std::iter::empty()
        }
    }

    model(2, || {
        let (ring, writer) = (ring(), Writer::new());
        ring.renew_lease(u64::MAX);
        ring.begin_stream();
        let slot = ring.claim_slot(identity(1), &ThreadName::default());
        let append = |id| writer.append(&ring, &slot.unwrap(), &NoCalls, 0, Record::Exit { id });
        assert!((1..=3).all(append));
        let read = move || {
            let mut copy = BufferCopy::for_ring(&ring);
            // The other buffer is the first in the pool.
            ring.whole_pool().take_free(u64::MAX);
            if let Some(counts) = ring.drain(&mut copy, |buffer, into| buffer.copy(1, into)) {
                assert!(counts);
                assert_eq!(copy.parts().unwrap().2.count(), 4);
            }
        };
        race(read, || {
            assert!(append(4));
            writer.release(&ring, &slot.unwrap());
        });
    });
}

#[test]
fn loom_changes_of_state_are_not_torn_as_their_queue_wraps() {
    model(1, || {
        let queue = ring().state_queue().unwrap();
        let push = move |number: u32| {
            queue.push(StateChange {
                tick: number.into(),
                thread: (number, number),
                state: Some(ThreadState::Sleeping),
                cpu: None,
            })
        };
        (1..=2).for_each(push);
        let read = move || {
            for change in queue.copy(0).changes {
                assert_eq!(change.tick, change.thread.1.into());
            }
        };
        race(read, || (3..=4).for_each(push));
    });
}

#[test]
fn loom_a_queue_of_states_that_is_on_has_its_namespace() {
    model(2, || {
        let queue = ring().state_queue().unwrap();
        let read = move || assert!(!queue.is_on() || queue.namespace() == 9);
        race(read, || queue.begin(9));
    });
}

#[test]
fn loom_a_function_whose_flags_name_a_rule_finds_its_limit() {
    model(1, || {
        let flags = Flags::over(words(flags::words(4))).unwrap();
        let read = move || {
            let limit = flags.get(1).unwrap().rule().map(|rule| flags.limit(rule));
            assert!([None, Some(500)].contains(&limit), "{limit:?}");
        };
        race(read, || {
            flags.set_limits([500].into_iter());
            let mut choice = flags.choice();
            choice.add(List::Rule(0), true);
            flags.update(1, FunctionFlags::RULE, choice.finish());
        });
    });
}
