//! A link over a pipe that dribbles and stalls, on a fake clock.

use std::time::Duration;

use paddock_protocol::link::{CHUNK, Frame, HEARTBEAT, SILENCE, Start};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::time::{Instant, sleep, timeout};

use super::{LinkError, Role, open};

#[tokio::test(start_paused = true)]
async fn every_frame_comes_once_through_short_stalls_and_a_long_one_is_noticed_in_time() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let ((near, mut from_near), (mut to_far, far)) = (duplex(CHUNK), duplex(CHUNK));
        let ((sender, _unused), (_, mut receiver)) = (open(near, Role::Client), open(far, Role::Server));
        let sizes: Vec<_> =
            (0..20).map(|_| random.random_range(0..3) * CHUNK + random.random_range(0..100)).collect();
        let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
        let pipe = tokio::spawn(async move {
            let mut buffer = vec![0; CHUNK];
            while stopped.try_recv().is_err() {
                let count = from_near.read(&mut buffer).await.unwrap();
                let cut = random.random_range(0..=count);
                to_far.write_all(&buffer[..cut]).await.unwrap();
                sleep(Duration::from_millis(random.random_range(0..4000))).await;
                to_far.write_all(&buffer[cut..count]).await.unwrap();
            }
            (from_near, to_far)
        });

        let frame = |(number, size): (usize, &usize)| {
            Frame::Start(Start { input: "x".repeat(*size), tool: number.to_string(), ..Start::default() })
        };
        let mut missing: Vec<_> = sizes.iter().enumerate().map(frame).collect();
        for frame in &missing {
            sender.send(frame.clone());
        }
        while !missing.is_empty() {
            let next = receiver.next().await.unwrap();
            missing.remove(
                missing.iter().position(|frame| *frame == next).expect("it came twice, or was altered"),
            );
        }
        assert!(
            timeout(SILENCE * 20, receiver.next()).await.is_err(),
            "heartbeats keep an idle link up, with seed {seed}"
        );

        stop.send(()).unwrap();
        let (_open_but_silent, stalled_at) = (pipe.await.unwrap(), Instant::now());
        assert!(
            matches!(receiver.next().await, Err(LinkError::Silent))
                && stalled_at.elapsed() <= SILENCE + HEARTBEAT
        );
    }
}
