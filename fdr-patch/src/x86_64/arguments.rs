//! Corrects the order of the moves by which an event's sled puts its arguments in place.
//!
//! For each argument the sled has a push and, after all pushes, a move; or four bytes of no-op if the argument
//! is in place. LLVM makes the moves one by one, even if an earlier one has overwritten the source.

/// `rdi`, `rsi` and `rdx`.
const ARGUMENTS: [u8; 3] = [7, 6, 2];
const PUSH: u8 = 0x50;
const LONG_NO_OP: [u8; 2] = [0x0f, 0x1f];
const MOVE_SIZE: usize = 3;
/// LLVM's moves have this opcode, and ours the other two. So a sled is corrected only once.
const MOVE_FROM_REGISTER: u8 = 0x89;
const MOVE_TO_REGISTER: u8 = 0x8b;
const EXCHANGE: u8 = 0x87;

#[derive(Clone, Copy)]
struct Move {
    to: u8,
    from: u8,
}

impl Move {
    fn decode(&[prefix, opcode, operands]: &[u8; MOVE_SIZE]) -> Option<Self> {
        let is_move = prefix & !4 == 0x48 && opcode == MOVE_FROM_REGISTER && operands >> 6 == 3;
        is_move.then_some(Self {
            to: operands & 7,
            from: (prefix & 4) << 1 | operands >> 3 & 7,
        })
    }

    fn encode(self, opcode: u8) -> [u8; MOVE_SIZE] {
        [
            0x48 | self.from >> 3,
            opcode,
            0xc0 | self.to << 3 | self.from & 7,
        ]
    }
}

/// `code` is what lies between the switch and the call of a sled with `count` arguments.
pub fn fix_order(code: &mut [u8], count: usize) {
    let mut start = 0;
    for register in &ARGUMENTS[..count] {
        start += match code.get(start..) {
            Some([first, ..]) if *first == PUSH + register => 1,
            Some(rest) if rest.starts_with(&LONG_NO_OP) => 4,
            _ => return,
        };
    }
    let Some((places, [])) = code.get_mut(start..).map(<[u8]>::as_chunks_mut) else {
        return;
    };
    let Some(mut moves) = places.iter().map(Move::decode).collect::<Option<Vec<_>>>() else {
        return;
    };
    let is_read = |register: u8, moves: &[Move]| moves.iter().any(|it| it.from == register);
    if !(0..moves.len()).any(|index| is_read(moves[index].to, &moves[index + 1..])) {
        return;
    }
    for place in places {
        *place = match moves.iter().position(|it| !is_read(it.to, &moves)) {
            Some(free) => moves.remove(free).encode(MOVE_TO_REGISTER),
            // Only cycles are left. The last step of each exchanges a register with itself.
            None => {
                let step = moves.remove(0);
                for other in moves.iter_mut().filter(|other| other.from == step.to) {
                    other.from = step.from;
                }
                step.encode(EXCHANGE)
            }
        };
    }
}
