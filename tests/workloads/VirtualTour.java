import java.util.concurrent.locks.LockSupport;

/**
 * A virtual thread that yields at the end of a known chain, and so gets back only its innermost
 * frames. Then it spins or, with "pin", at last parks on its carrier. It needs Java 21.
 */
public class VirtualTour {
    static final int WARM_ROUNDS = 3000;
    static final int DEPTH = Integer.getInteger("depth");
    static final int TURNS = Integer.getInteger("turns", 50000);
    static volatile long sink;
    static boolean pins;

    /** A thread cannot leave its carrier from inside an initializer. */
    static class Pinned {
        static {
            System.out.println("ready");
            while (sink >= 0)
                LockSupport.park();
        }
    }

    static void burn(int turns) {
        for (int i = 0; i < turns; i++)
            sink++;
    }

    static void work(int round) {
        Thread.yield();
        if (pins && round == WARM_ROUNDS)
            new Pinned();
        burn(round < WARM_ROUNDS ? 10 : TURNS);
    }

    /** Some of its arguments are passed on the stack. */
    static long descend(int depth, int round, long a, long b, long c, long d, long e, long f, long g) {
        if (depth > 1)
            return descend(depth - 1, round, b, c, d, e, f, g, a) + a;
        work(round);
        return g;
    }

    /** It makes the stack too large to be brought back at once. */
    static void pad(int depth, int round) {
        if (depth > 1)
            pad(depth - 1, round);
        else
            sink += descend(6, round, 1, 2, 3, 4, 5, 6, 7);
    }

    static void serve() {
        for (int round = 0; ; round++) {
            pad(DEPTH, round);
            if (!pins && round == WARM_ROUNDS)
                System.out.println("ready");
        }
    }

    public static void main(String[] args) throws Exception {
        Runnable serve = VirtualTour::serve;
        pins = args[0].equals("pin");
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, serve);
        System.in.read();
    }
}
