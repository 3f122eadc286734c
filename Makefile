BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Werror
ALL_CFLAGS := -std=c11 -I. -I$(BUILD) -ffp-contract=off -fPIC -fvisibility=hidden $(WARNINGS) $(CFLAGS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@
