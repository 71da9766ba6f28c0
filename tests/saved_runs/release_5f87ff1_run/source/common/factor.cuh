constexpr float FACTOR = 2;
