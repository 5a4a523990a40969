#pragma once

// Counts its argument down to zero, in a frame of its own.
#ifdef __aarch64__
static const unsigned kCountDown[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400,
                                      0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const unsigned char kCountDown[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                           0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif
