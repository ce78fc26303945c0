/* Network interfaces. */
#pragma once

#include "vmlinux/net.h"

struct net_device {
	char name[16];
	struct {
		struct net *net;
	} RELOCATED nd_net;
} RELOCATED;

struct sk_buff___received {
	struct net_device *dev;
} RELOCATED;
