//! Seeded chance, and a network that loses, repeats and reorders.

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.below(times) == 0
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        self.0.u32(..limit)
    }
}

/// One direction. Time passes in steps, one with each call of [`Self::step`].
pub struct Wire<Message> {
    longest_delay: u32,
    under_way: Vec<(u32, Message)>,
}

impl<Message: Clone> Wire<Message> {
    pub fn new(longest_delay: u32) -> Self {
        Self { longest_delay, under_way: Vec::new() }
    }

    /// One in ten is lost, and one in ten arrives twice.
    pub fn send(&mut self, message: Message, dice: &mut Dice) {
        let copies = match dice.below(10) {
            0 => 0,
            1 => 2,
            _ => 1,
        };
        for _ in 0..copies {
            self.under_way.push((dice.below(self.longest_delay + 1), message.clone()));
        }
    }

    /// What arrives now.
    pub fn step(&mut self) -> Vec<Message> {
        let arrived = self.under_way.extract_if(.., |(delay, _)| *delay == 0).map(|(_, message)| message).collect();
        self.under_way.iter_mut().for_each(|(delay, _)| *delay -= 1);
        arrived
    }
}
