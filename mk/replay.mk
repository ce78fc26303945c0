# `make record-walks` records tests/samples/walks afresh. That is needed when a step reads
# something new, or when a struct that the recordings hold changes.
RECORDERS := $(BUILD)/replay/record $(BUILD)/replay/record_tasks
$(RECORDERS): $(BUILD)/replay/%: $(BUILD)/obj/tests/replay/%.o $(LIB)
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) $(OWN_LDFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

.PHONY: record-walks
record-walks: $(RECORDERS) $(BUILD)/workloads/chain $(BUILD)/workloads/JavaTour \
	$(BUILD)/workloads/VirtualTour
	tests/replay/record.sh $(BUILD)
