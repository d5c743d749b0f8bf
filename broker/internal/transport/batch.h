// Moves many ZeroMQ messages in one call from Go.
//
// A batch is a run of records in native byte order, with no padding:
//
//	uint32 frames, uint32 mark, then for each frame: uint32 size, bytes
//
// A received record names its sender if its first frame is the greeting, or if the socket is
// screened. It then has the bit SENDER_NAMED in its mark, and the descriptor of its connection,
// plus 1, in the bits from DESCRIPTOR_SHIFT up. It also has one more frame at its end: the
// sender's IP address, a space, and its key.
//
// With MARK_CHARGED, a charge stands between the mark and the first frame.

#include <stddef.h>
#include <stdint.h>

// The marks of a record.
enum {
	MARK_NONE,
	MARK_FRAMES,  // received: cut at max_frames
	MARK_BYTES,   // received: cut at max_bytes
	MARK_FRAME,   // received: cut at a frame above max_frame_bytes
	MARK_REFUSED, // not sent: the peer is gone, or its queue is full
	MARK_CHARGED, // to be sent: it has a charge
};

enum { SENDER_NAMED = 128, DESCRIPTOR_SHIFT = 8, KEY_LENGTH = 40 };

// A charge is taken off its meter, on any thread, when libzmq no longer holds the message.
typedef struct {
	int64_t *meter;
	int64_t bytes;
} charge;

typedef struct {
	size_t max_frames, max_bytes;       // of one message, without its routing frame
	size_t max_frame_bytes;
	size_t batch_messages, batch_bytes; // a batch ends once it reaches either
	char *data;                         // from malloc; the caller frees it
	size_t size, capacity;
} inbox;

// batch_receive refills the inbox from a ROUTER without blocking, and puts the
// byte origin before each routing frame. If keyed is not 0, the KEY_LENGTH bytes of
// the connection's User-Id follow that byte. It returns 1 if it emptied the socket.
int batch_receive(void *socket, char origin, int keyed, int screened, const char *greeting, size_t greeting_size, inbox *in);

// batch_send sends each record without blocking. It marks those that the socket
// refuses, and returns their number.
size_t batch_send(void *socket, char *data, size_t size);
