# Each tests/AREA/test_NAME.c is a program, linked with tests/support and the other C files of its folder.
TEST_SOURCES := $(wildcard tests/*/test_*.c)
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
PRODUCT_OBJECTS := $(filter-out %/main.o,$(CLI_OBJECTS)) $(COMPILER_OBJECTS) $(RUNTIME_OBJECTS)
# Static, so that the programs also run on a GPU machine that lacks these libraries.
TEST_LIBS = -Wl,-Bstatic $(filter-out -lm -lrt -pthread,$(shell pkg-config --static --libs check)) \
	-lcsv -lmpfr -lgmp -Wl,-Bdynamic -lrt $(SYSTEM_LIBS)

helpers_in = $(call objects_of,$(filter-out $(1)/test_% $(1)/fuzz_%,$(wildcard $(1)/*.c)))

.PHONY: test-programs
test-programs: $(TEST_PROGRAMS)

.SECONDEXPANSION:
$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/%.o $$(call helpers_in,$$(*D)) $(call helpers_in,tests/support) \
		$(PRODUCT_OBJECTS)
	$(LINK) $^ $(TEST_LIBS) -o $@
