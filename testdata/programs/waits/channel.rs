//! Waits for a channel ten times.

use std::time::Duration;

fn main() {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for number in 0..10 {
            std::thread::sleep(Duration::from_millis(10));
            sender.send(number).unwrap();
        }
    });
    assert_eq!(receiver.iter().sum::<i32>(), 45);
}
