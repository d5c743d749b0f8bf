#include "batch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

typedef struct {
	uint32_t frames, mark;
} header;

// extend adds room for size bytes. Like libzmq and Go, it cannot go on without memory.
static char *extend(inbox *in, size_t size) {
	if (in->size + size > in->capacity) {
		in->capacity = 2 * (in->size + size);
		if ((in->data = realloc(in->data, in->capacity)) == NULL)
			abort();
	}
	in->size += size;
	return in->data + in->size - size;
}

static void append_frame(inbox *in, const char *prefix, size_t prefix_size, zmq_msg_t *frame) {
	uint32_t size = prefix_size + zmq_msg_size(frame);
	char *at = extend(in, sizeof size + size);
	memcpy(at, &size, sizeof size);
	memcpy(at + sizeof size, prefix, prefix_size);
	memcpy(at + sizeof size + prefix_size, zmq_msg_data(frame), size - prefix_size);
}

// The Go runtime's signals interrupt even calls that do not block.
static int receive_frame(void *socket, zmq_msg_t *frame) {
	while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0)
		if (errno != EINTR)
			return 0;
	return 1;
}

static uint32_t send_frame(void *socket, const char *data, size_t size, int more) {
	while (zmq_send(socket, data, size, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0)
		if (errno != EINTR)
			return MARK_REFUSED;
	return MARK_NONE;
}

// A parcel is the last frame of a charged message, which libzmq frees after the others.
typedef struct {
	charge charge;
	char data[];
} parcel;

static void refund(charge c) { __atomic_fetch_sub(c.meter, c.bytes, __ATOMIC_SEQ_CST); }

static void free_parcel(void *data, void *p) {
	(void)data;
	refund(((parcel *)p)->charge);
	free(p);
}

static uint32_t send_parcel(void *socket, const char *data, size_t size, charge c) {
	zmq_msg_t frame;
	parcel *p = malloc(sizeof *p + size);
	if (p == NULL || zmq_msg_init_data(&frame, p->data, size, free_parcel, p) < 0)
		abort();
	p->charge = c;
	memcpy(p->data, data, size);
	while (zmq_msg_send(&frame, socket, ZMQ_DONTWAIT) < 0)
		if (errno != EINTR) {
			zmq_msg_close(&frame);
			return MARK_REFUSED;
		}
	return MARK_NONE;
}

// copy_key leaves the place as it is if the frame's connection has no key.
static void copy_key(char *to, zmq_msg_t *frame) {
	const char *key = zmq_msg_gets(frame, "User-Id");
	if (key != NULL && strlen(key) == KEY_LENGTH)
		memcpy(to, key, KEY_LENGTH);
}

static const char *property(zmq_msg_t *frame, const char *name) {
	const char *value = zmq_msg_gets(frame, name);
	return value != NULL ? value : "";
}

static void append_text(inbox *in, const char *text) {
	uint32_t size = strlen(text);
	char *at = extend(in, sizeof size + size);
	memcpy(at, &size, sizeof size);
	memcpy(at + sizeof size, text, size);
}

// append_message starts with the routing frame in frame. It reads the message
// to its end, also when it keeps only the start.
static void append_message(void *socket, char origin, int keyed, int screened, const char *greeting, size_t greeting_size, inbox *in, zmq_msg_t *frame) {
	int descriptor = -1;
	char sender[128];
	sender[0] = '\0';
	header h = {1, MARK_NONE};
	size_t start = in->size, bytes = 0;
	extend(in, sizeof h);
	char prefix[1 + KEY_LENGTH] = {origin};
	size_t key_at = in->size + sizeof(uint32_t) + 1;
	append_frame(in, prefix, keyed ? sizeof prefix : 1, frame);
	while (zmq_msg_more(frame) && receive_frame(socket, frame)) {
		if (keyed) {
			copy_key(in->data + key_at, frame);
			keyed = 0;
		}
		if (h.mark != MARK_NONE)
			continue;
		size_t size = zmq_msg_size(frame);
		if (h.frames == 1 && (screened || (size == greeting_size && size > 0 && memcmp(zmq_msg_data(frame), greeting, size) == 0))) {
			descriptor = zmq_msg_get(frame, ZMQ_SRCFD);
			snprintf(sender, sizeof sender, "%.64s %.40s", property(frame, "Peer-Address"), property(frame, "User-Id"));
		}
		bytes += size;
		if (h.frames > in->max_frames) {
			h.mark = MARK_FRAMES;
		} else if (size > in->max_frame_bytes) {
			h.mark = MARK_FRAME;
		} else if (bytes > in->max_bytes) {
			h.mark = MARK_BYTES;
		} else {
			append_frame(in, "", 0, frame);
			h.frames++;
		}
	}
	if (screened || descriptor >= 0) {
		append_text(in, sender);
		h.frames++;
		h.mark |= SENDER_NAMED | (uint32_t)(descriptor + 1) << DESCRIPTOR_SHIFT;
	}
	memcpy(in->data + start, &h, sizeof h);
}

int batch_receive(void *socket, char origin, int keyed, int screened, const char *greeting, size_t greeting_size, inbox *in) {
	int emptied = 0;
	zmq_msg_t frame;
	zmq_msg_init(&frame);
	in->size = 0;
	for (size_t n = 0; n < in->batch_messages && in->size < in->batch_bytes; n++) {
		if ((emptied = !receive_frame(socket, &frame)))
			break;
		append_message(socket, origin, keyed, screened, greeting, greeting_size, in, &frame);
	}
	zmq_msg_close(&frame);
	return emptied;
}

size_t batch_send(void *socket, char *data, size_t size) {
	size_t refused = 0;
	for (char *at = data; at < data + size;) {
		header h;
		char *start = at;
		memcpy(&h, at, sizeof h);
		at += sizeof h;
		charge c = {NULL, 0};
		if (h.mark == MARK_CHARGED) {
			memcpy(&c, at, sizeof c);
			at += sizeof c;
			h.mark = MARK_NONE;
		}
		// A ROUTER refuses the routing frame or none, so no message is left half sent.
		for (uint32_t left = h.frames; left > 0; left--) {
			uint32_t frame_size;
			memcpy(&frame_size, at, sizeof frame_size);
			at += sizeof frame_size;
			int last_charged = left == 1 && c.meter != NULL;
			if (h.mark == MARK_NONE)
				h.mark = last_charged ? send_parcel(socket, at, frame_size, c) : send_frame(socket, at, frame_size, left > 1);
			else if (last_charged)
				refund(c);
			at += frame_size;
		}
		if (h.mark != MARK_NONE) {
			memcpy(start, &h, sizeof h);
			refused++;
		}
	}
	return refused;
}
